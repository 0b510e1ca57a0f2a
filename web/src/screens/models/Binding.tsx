import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { useMay } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { SavedSelect } from "@/ui/Setting";
import { ModelPicker } from "./ModelPicker";
import { Providers } from "./models";

export const Bindings = graphql(`
  query Bindings($projectId: ID) {
    bindings(projectId: $projectId) { level subject model routing }
  }
`);

export const BindModel = graphql(`
  mutation BindModel($level: BindingLevel!, $model: String!, $projectId: ID, $subject: String! = "", $routing: Routing) {
    bindModel(level: $level, model: $model, projectId: $projectId, subject: $subject, routing: $routing) { model }
  }
`);

export const UnbindModel = graphql(`
  mutation UnbindModel($level: BindingLevel!, $projectId: ID, $subject: String!) {
    unbindModel(level: $level, projectId: $projectId, subject: $subject)
  }
`);

type Bound = ResultOf<typeof Bindings>["bindings"][number];

const ROUTINGS = [
  ["", "Any host"],
  ["PRICE", "Cheapest host"],
  ["THROUGHPUT", "Fastest host"],
  ["LATENCY", "Quickest to start"],
] as const;

const OPENS_WITH = { AGENT: "tools", AREA: "tools", EMBEDDING: "embedding" } as const;

interface BindingProps {
  level: Bound["level"];
  projectId?: string;
  subject?: string;
  /** Ends "Choose the model of". */
  of: string;
}

/** The controls of one level of the cascade: choose a model, a routing, or to inherit again. */
export function Binding({ level, projectId, subject = "", of }: BindingProps) {
  const place = { level, projectId, subject };
  const bound = useQuery(Bindings, { projectId }).data?.bindings.find(
    (each) => each.level === level && (each.subject ?? "") === subject,
  );
  const providers = useQuery(Providers, useMay("VIEWER", true) ? {} : null).data?.providers;
  const model = bound?.model;
  const routes = providers?.some(({ name, routes }) => routes && model?.startsWith(`${name}/`));
  return (
    <>
      {model && routes && (
        <SavedSelect<NonNullable<Bound["routing"]> | "">
          aria-label={`Routing of ${of}`}
          choices={ROUTINGS}
          value={bound.routing ?? ""}
          save={(routing) => change(BindModel, { ...place, model, routing: routing || null })}
        />
      )}
      {model && (
        <Action look="quiet" run={() => change(UnbindModel, place)}>
          {projectId ? "Inherit" : "Clear"}
        </Action>
      )}
      <ModelPicker
        label={model ?? "Choose a model"}
        title={`Choose the model of ${of}`}
        ability={level in OPENS_WITH ? OPENS_WITH[level as keyof typeof OPENS_WITH] : undefined}
        current={model}
        choose={(chosen) => change(BindModel, { ...place, model: chosen })}
      />
    </>
  );
}

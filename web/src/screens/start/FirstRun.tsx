import "./start.css";
import { Check } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useQuery } from "@/api/reading";
import { type Project, useProjects } from "@/lib/projects";
import { Needs, useMay } from "@/lib/viewer";
import { Bindings } from "@/screens/models/Binding";
import { Providers } from "@/screens/models/models";
import { Button } from "@/ui/Button";
import { Page } from "@/ui/Page";
import { Loaded } from "@/ui/States";
import { KeyStep, ModelStep, ProjectStep, TicketStep } from "./steps";

interface Step {
  title: string;
  /** What was chosen, once it is done. */
  result: string | null | undefined;
  form: ReactNode;
  changeable?: boolean;
}

function Steps({ steps, reopened, reopen }: { steps: Step[]; reopened?: number; reopen(at: number): void }) {
  const current = reopened ?? steps.findIndex(({ result }) => !result);
  return (
    <ol className="steps card divided">
      {steps.map(({ title, result, form, changeable }, index) => (
        <li key={title} aria-current={index === current ? "step" : undefined}>
          <div className="row">
            <span className={result ? "step-mark good" : "step-mark"}>{result ? <Check /> : index + 1}</span>
            <h2>{title}</h2>
            <span className="grow clip muted">{result}</span>
            {result && changeable && index !== current && (
              <Button look="quiet" onClick={() => reopen(index)}>
                Change
              </Button>
            )}
          </div>
          {index === current && (
            // A step that is being worked on stays open until it says so, because its first part may succeed alone.
            <div className="step-form stack" onFocusCapture={() => reopen(index)}>
              {form}
            </div>
          )}
        </li>
      ))}
    </ol>
  );
}

/** From nothing to a running ticket. Steps that the workspace has already done are skipped. */
export default function FirstRun() {
  const isOwner = useMay("OWNER");
  const providers = useQuery(Providers, isOwner ? {} : null);
  const bindings = useQuery(Bindings, {}).data?.bindings;
  const isFirst = !useProjects().data?.length;
  const [chosenProvider, setProvider] = useState<string>();
  const [project, setProject] = useState<Project>();
  const [reopened, reopen] = useState<number>();
  const goOn = () => reopen(undefined);

  const later: Step[] = [
    {
      title: "Name a repository and a budget",
      result: project?.name,
      form: (
        <Needs least="MAINTAINER" to="create a project" inWorkspace>
          <ProjectStep
            created={(made) => {
              setProject(made);
              goOn();
            }}
          />
        </Needs>
      ),
    },
    { title: "Give it work", result: null, form: project && <TicketStep projectId={project.id} /> },
  ];

  function ownerSteps({ providers: all, keys }: NonNullable<typeof providers.data>): Step[] {
    const usable = all.filter(({ name, builtIn }) => !builtIn || keys.some((key) => key.provider === name));
    const provider = all.find(({ name }) => name === chosenProvider) ?? usable[0];
    const model = bindings?.find(({ level }) => level === "WORKSPACE")?.model;
    const connected = (name: string) => {
      setProvider(name);
      goOn();
    };
    return [
      {
        title: "Add a key",
        result: provider?.name ?? model?.split("/")[0],
        form: <KeyStep providers={all} connected={connected} />,
        changeable: true,
      },
      {
        title: "Choose a model",
        result: model,
        form: <ModelStep provider={provider} chosen={goOn} />,
        changeable: true,
      },
    ];
  }

  return (
    <Page title={isFirst ? "Get started" : "New project"} width="narrow">
      <p className="muted">
        Agents work in a sandbox, on branches of their own, and stop at the budget. Nothing is merged until a
        person merges it.
      </p>
      {isOwner ? (
        <Loaded from={{ ...providers, data: bindings && providers.data }} what="the providers">
          {(found) => <Steps steps={[...ownerSteps(found), ...later]} reopened={reopened} reopen={reopen} />}
        </Loaded>
      ) : (
        <Steps steps={later} reopened={reopened} reopen={reopen} />
      )}
    </Page>
  );
}

import { Pencil, Plus, Scale } from "lucide-react";
import { Link } from "wouter";
import { graphql, type ResultOf } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { matches, plural } from "@/lib/format";
import { useParameter } from "@/lib/useParameter";
import { Lacks, useMay, useProject } from "@/lib/viewer";
import { Badge } from "@/ui/Badge";
import { Asks } from "@/ui/Dialog";
import { Check, Input, TextArea, type Values } from "@/ui/Form";
import { Empty, Loaded } from "@/ui/States";
import { Search } from "@/ui/Tabs";
import { toast } from "@/ui/Toasts";
import { VirtualList } from "@/ui/VirtualList";

const RuleList = graphql(`
  query Rules($projectId: ID!, $after: String) {
    page: rules(projectId: $projectId, first: 200, after: $after) {
      nodes { key title description storyCount sources { excerpt sessionId } }
      pageInfo { endCursor }
    }
  }
`);

const SaveRule = graphql(`
  mutation SaveRule($projectId: ID!, $rule: String!, $title: String!, $description: String!) {
    saveRule(projectId: $projectId, rule: $rule, title: $title, description: $description) { warnings }
  }
`);

type Rule = ResultOf<typeof RuleList>["page"]["nodes"][number];

function RuleForm({ rule }: { rule?: Rule }) {
  const { projectId } = useProject();
  async function submit(values: Values) {
    const written = { title: values.text("title"), description: values.text("description") };
    (await change(SaveRule, { projectId, rule: rule?.key ?? "", ...written })).saveRule.warnings.forEach(
      toast,
    );
  }
  const button = rule
    ? ({ icon: Pencil, look: "quiet", title: `Amend ${rule.key}` } as const)
    : { icon: Plus, label: "New rule", title: "New rule" };
  return (
    <Asks {...button} disabled={!useMay("DEVELOPER")} action="Save" submit={submit}>
      <Input label="Title" name="title" defaultValue={rule?.title} required />
      <TextArea label="The rule in full" name="description" defaultValue={rule?.description} required />
    </Asks>
  );
}

function Row({ rule }: { rule: Rule }) {
  const { path } = useProject();
  const source = rule.sources.findLast(({ sessionId }) => sessionId);
  return (
    <div className="line">
      <small className="key">{rule.key}</small>
      <div className="grow">
        <strong>{rule.title}</strong>
        <p>{rule.description}</p>
        {source?.sessionId && (
          <div className="clip muted">
            <small>
              <Link href={path("sessions", source.sessionId)}>From</Link> “{source.excerpt}”
            </small>
          </div>
        )}
      </div>
      {rule.storyCount ? (
        <Link className="badge good" href={`${path("backlog", "stories")}?rule=${rule.key}`} data-row>
          {plural(rule.storyCount, "story", "stories")}
        </Link>
      ) : (
        <Badge tone="warn">Uncovered</Badge>
      )}
      <RuleForm rule={rule} />
    </div>
  );
}

export function Rules() {
  const rules = useList(RuleList, { projectId: useProject().id });
  const [search, setSearch] = useParameter("search");
  const [uncovered, setUncovered] = useParameter("uncovered");
  const shown = rules.data?.filter(
    ({ key, title, description, storyCount }) =>
      !(uncovered && storyCount) && matches(search, key, title, description),
  );
  return (
    <>
      <div className="bar">
        <Search label="Search rules" value={search} set={setSearch} />
        <Check
          label="Uncovered only"
          checked={!!uncovered}
          onChange={() => setUncovered(uncovered ? "" : "only")}
        />
        <span className="grow" />
        <Lacks least="DEVELOPER" to="write rules" />
        <RuleForm />
      </div>
      <Loaded
        from={{ ...rules, data: shown }}
        what="the rules"
        empty={
          <Empty icon={Scale} title={rules.data?.length ? "No rule matches" : "No business rules yet"} />
        }
      >
        {(rows) => (
          <VirtualList label="Rules" className="rows" items={rows}>
            {(rule) => <Row key={rule.key} rule={rule} />}
          </VirtualList>
        )}
      </Loaded>
    </>
  );
}

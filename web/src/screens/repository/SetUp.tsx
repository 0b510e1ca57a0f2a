import { Link } from "wouter";
import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { useProject } from "@/lib/viewer";
import { Asks } from "@/ui/Dialog";
import { Check, Input, Select, type Values } from "@/ui/Form";

const CreateRepository = graphql(`
  mutation CreateRepository($projectId: ID!, $branching: Branching, $host: HostKind, $url: String!, $public: Boolean!) {
    createRepository(projectId: $projectId, branching: $branching, host: $host, url: $url, public: $public) { state }
  }
`);

const AdoptRepository = graphql(`
  mutation AdoptRepository($projectId: ID!, $branching: Branching, $host: HostKind) {
    adoptRepository(projectId: $projectId, branching: $branching, host: $host) { state }
  }
`);

const BRANCHINGS = [
  ["TRUNK", "Into the default branch"],
  ["STAGED", "Into dev, before qa"],
] as const;

const HOSTS = [
  ["", "None"],
  ["GITHUB", "GitHub"],
  ["GITLAB", "GitLab"],
] as const;

const terms = (values: Values) => ({
  branching: values.one<"TRUNK" | "STAGED">("branching"),
  host: values.one<"" | "GITHUB" | "GITLAB">("host") || null,
});

function Terms() {
  return (
    <>
      <div className="fields">
        <Select label="Work merges" name="branching" choices={BRANCHINGS} />
        <Select label="Self-hosted server" name="host" choices={HOSTS} />
      </div>
      <p className="muted">
        GitHub, GitLab and private remotes need the workspace's{" "}
        <Link href="/workspace/settings/keys">git token</Link>.
      </p>
    </>
  );
}

export function Create() {
  const { projectId } = useProject();
  const submit = (values: Values) =>
    change(CreateRepository, {
      projectId,
      ...terms(values),
      url: values.text("url"),
      public: values.has("public"),
    });
  return (
    <Asks label="Create a repository" title="Create a repository" action="Create" submit={submit}>
      <Input
        label="On GitHub or GitLab, at"
        name="url"
        type="url"
        hint="Tallyworks keeps it, if this is empty."
      />
      <Terms />
      <Check label="Make it public there" name="public" />
    </Asks>
  );
}

export function Adopt() {
  const { projectId } = useProject();
  const submit = (values: Values) => change(AdoptRepository, { projectId, ...terms(values) });
  return (
    <Asks label="See what it lacks" title="Plan its set-up" action="Draw up a plan" submit={submit}>
      <p>Nothing changes until you run the plan.</p>
      <Terms />
    </Asks>
  );
}

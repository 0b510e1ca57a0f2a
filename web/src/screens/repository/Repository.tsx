import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { words } from "@/lib/format";
import { Needs, useProject } from "@/lib/viewer";
import { Status } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Facts, Section } from "@/ui/Page";
import { Copyable } from "@/ui/Secret";
import { Empty, Loaded, Notice } from "@/ui/States";
import { toast } from "@/ui/Toasts";
import { History } from "./History";
import { Runner } from "./Runner";
import { Adopt, Create } from "./SetUp";
import { StepFacts, Steps } from "./Steps";

const CurrentRepository = graphql(
  `query Repository($projectId: ID!) {
    repository(projectId: $projectId) {
      location host provenance state branching notes planId cloneUrl
      steps { ...StepFacts }
    }
  }`,
  [StepFacts],
);

const DecideAdoption = graphql(`
  mutation DecideAdoption($projectId: ID!, $planId: ID!, $approve: Boolean!) {
    decideAdoption(projectId: $projectId, planId: $planId, approve: $approve) { state }
  }
`);
const ResumeRepository = graphql(`
  mutation ResumeRepository($projectId: ID!, $acknowledge: Boolean!) {
    resumeRepository(projectId: $projectId, acknowledge: $acknowledge) { state }
  }
`);
const PromoteBranch = graphql(`
  mutation PromoteBranch($projectId: ID!, $into: String!) { promoteBranch(projectId: $projectId, into: $into) { name } }
`);

type Found = NonNullable<ResultOf<typeof CurrentRepository>["repository"]>;

const HOSTS = {
  KEPT: "Kept by Tallyworks",
  PATH: "A folder",
  PLAIN: "A git remote",
  GITHUB: "GitHub",
  GITLAB: "GitLab",
};

function where(host: Found["host"], location: string) {
  if (location === "runner") return "A folder on the runner's machine";
  return host === "KEPT" ? HOSTS[host] : `${HOSTS[host]}: ${location}`;
}

function Controls({
  repository: { state, planId, steps, host, branching, provenance },
}: {
  repository: Found;
}) {
  const { projectId } = useProject();
  if (state === "PLANNED" && planId) {
    const decide = (approve: boolean) => change(DecideAdoption, { projectId, planId, approve });
    return (
      <>
        <Action look="primary" run={() => decide(true)}>
          Run the plan
        </Action>
        <Action run={() => decide(false)}>Take it as it is</Action>
      </>
    );
  }
  if (state === "UNFINISHED") {
    const resume = (acknowledge: boolean) => change(ResumeRepository, { projectId, acknowledge });
    const unprotected = steps.some((step) => step.kind === "PROTECTION" && step.state === "FAILED");
    return (
      <>
        <Action look="primary" run={() => resume(false)}>
          Go on
        </Action>
        {unprotected && <Action run={() => resume(true)}>Go on without that protection</Action>}
      </>
    );
  }
  const stages =
    host === "KEPT" && branching === "STAGED"
      ? ([
          ["dev", "qa"],
          ["qa", "main"],
        ] as const)
      : [];
  return (
    <>
      {provenance === "ADOPTED" && <Adopt />}
      {stages.map(([from, into]) => (
        <Action
          key={into}
          run={() =>
            change(PromoteBranch, { projectId, into }).then(() => toast(`${into} is up to ${from}.`))
          }
        >
          Promote {from} to {into}
        </Action>
      ))}
    </>
  );
}

function Details({ repository }: { repository: Found }) {
  const { location, host, provenance, state, branching, notes, cloneUrl, steps } = repository;
  return (
    <>
      <div className="card padded">
        <Facts
          of={{
            Where: where(host, location),
            Origin: words(provenance),
            Branching:
              branching === "TRUNK"
                ? "Into the default branch"
                : "Into dev, then qa, then the default branch",
            State: <Status of={state} />,
            Clone: cloneUrl && <Copyable text={cloneUrl} />,
          }}
        />
      </div>
      {!!steps.length && <Steps steps={steps} />}
      {notes.map((note) => (
        <Notice key={note}>{note}</Notice>
      ))}
      {host === "PLAIN" && state === "READY" && (
        <p className="muted">
          If it is on your own GitHub or GitLab server, choose that under “See what it lacks”. Pull requests
          are then opened there, and its issues can be imported.
        </p>
      )}
      <Needs least="MAINTAINER" to="set the repository up">
        <div className="row wrap">
          <Controls repository={repository} />
        </div>
      </Needs>
    </>
  );
}

export function Repository() {
  const create = (
    <Needs least="MAINTAINER" to="create one">
      <Create />
    </Needs>
  );
  return (
    <>
      <Section title="Repository">
        <Loaded from={useQuery(CurrentRepository, { projectId: useProject().id })} what="the repository">
          {({ repository }) =>
            repository ? (
              <Details repository={repository} />
            ) : (
              <Empty title="The project has no repository yet" action={create}>
                Create one, or name one that exists under General.
              </Empty>
            )
          }
        </Loaded>
      </Section>
      <Runner />
      <History />
    </>
  );
}

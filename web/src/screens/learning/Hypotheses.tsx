import "./learning.css";
import { graphql, type ResultOf } from "@/api/graphql";
import { useList, useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { percent } from "@/lib/format";
import { Needs, useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Opens } from "@/ui/Dialog";
import { Facts, Section } from "@/ui/Page";
import { Output } from "@/ui/Prose";
import { Empty, Loaded } from "@/ui/States";
import { toast } from "@/ui/Toasts";

const Open = graphql(`
  query Hypotheses($projectId: ID!, $after: String) {
    page: hypotheses(projectId: $projectId, first: 200, after: $after) {
      nodes { id target observation suggestion confidence sessionId evidence }
      pageInfo { endCursor }
    }
  }
`);
const Cited = graphql(`
  query CitedEvent($projectId: ID!, $sessionId: ID!, $after: String!) {
    events(projectId: $projectId, sessionId: $sessionId, after: $after, first: 1) { nodes { text detail } }
  }
`);
const Decide = graphql(`
  mutation DecideHypothesis($projectId: ID!, $id: ID!, $accept: Boolean!) {
    decideHypothesis(projectId: $projectId, id: $id, accept: $accept)
  }
`);
const LookBack = graphql(`
  mutation RunRetrospective($projectId: ID!) { runRetrospective(projectId: $projectId) }
`);

function Evidence({ sessionId, number }: { sessionId: string; number: number }) {
  const found = useQuery(Cited, { projectId: useProject().id, sessionId, after: String(number - 1) });
  return (
    <Loaded from={found} what="the event">
      {({ events }) =>
        events.nodes.map(({ text, detail }) => (
          <Section key={text} title={`Event ${number}`} about={text}>
            {detail && <Output text={detail} />}
          </Section>
        ))
      }
    </Loaded>
  );
}

function Hypothesis({ id, target, sessionId, ...said }: ResultOf<typeof Open>["page"]["nodes"][number]) {
  const { projectId } = useProject();

  async function accept() {
    await change(Decide, { projectId, id, accept: true });
    toast("Proposed as an instruction. A maintainer approves its diff on Home.");
  }

  return (
    <div className="card padded form">
      <Facts
        of={{
          Agent: target,
          Observed: said.observation,
          Suggested: said.suggestion,
          Confidence: `${percent(said.confidence)}, by the model's own guess`,
        }}
      />
      <div className="row wrap hypothesis-buttons">
        <Opens label="Evidence" title="The events that support it" size="side">
          {() =>
            said.evidence.map((number) => <Evidence key={number} sessionId={sessionId} number={number} />)
          }
        </Opens>
        <Needs least="DEVELOPER" to="decide">
          <div className="row">
            <Action look="primary" run={accept}>
              Accept
            </Action>
            <Action run={() => change(Decide, { projectId, id, accept: false })}>Dismiss</Action>
          </div>
        </Needs>
      </div>
    </div>
  );
}

export function Hypotheses() {
  const { projectId } = useProject();

  async function lookBack() {
    await change(LookBack, { projectId });
    toast("It has started. Its outcome appears under History.");
  }

  return (
    <Section
      title="Hypotheses"
      about="What the retrospective thinks an instruction would have prevented."
      actions={
        <Needs least="DEVELOPER" to="start a retrospective">
          <Action run={lookBack}>Look at the latest session</Action>
        </Needs>
      }
    >
      <Loaded from={useList(Open, { projectId })} what="the hypotheses">
        {(hypotheses) =>
          hypotheses.length ? (
            hypotheses.map((each) => <Hypothesis key={each.id} {...each} />)
          ) : (
            <Empty title="None is open" />
          )
        }
      </Loaded>
    </Section>
  );
}

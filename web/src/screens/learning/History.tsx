import { useState } from "react";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { useActorNames } from "@/lib/members";
import { useProject } from "@/lib/viewer";
import { Button } from "@/ui/Button";
import { Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Time } from "@/ui/Time";

const HistoryPage = graphql(`
  query History($projectId: ID!, $after: String) {
    history(projectId: $projectId, after: $after) {
      nodes { sessionId number at actor text detail }
      pageInfo { endCursor }
    }
  }
`);

function Entries({ after }: { after: string | null }) {
  const nameOf = useActorNames();
  const [goesOn, setGoesOn] = useState(false);
  return (
    <Loaded from={useQuery(HistoryPage, { projectId: useProject().id, after })} what="the history">
      {({ history: { nodes, pageInfo } }) => (
        <>
          {nodes.map(({ sessionId, number, at, actor, text, detail }) => (
            <div key={`${sessionId}-${number}`} className="line">
              <div className="grow">
                <p>{text}</p>
                <p className="muted verbatim">{detail}</p>
              </div>
              <small className="off-phone">{nameOf(actor)}</small>
              <small>{at && <Time of={at} />}</small>
            </div>
          ))}
          {!nodes.length && <Empty title="Nothing has happened yet" />}
          {pageInfo.endCursor && goesOn && <Entries after={pageInfo.endCursor} />}
          {pageInfo.endCursor && !goesOn && (
            <div className="line">
              <Button onClick={() => setGoesOn(true)}>Show earlier</Button>
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}

export function History() {
  return (
    <Section title="History" about="Handoffs, how sessions ended, and what was learned from them.">
      <div className="card divided">
        <Entries after={null} />
      </div>
    </Section>
  );
}

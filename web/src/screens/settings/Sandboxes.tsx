import { useState } from "react";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { words } from "@/lib/format";
import { Needs, useProject } from "@/lib/viewer";
import { Decisions } from "@/screens/inbox/Inbox";
import { Log } from "@/screens/log/Log";
import { Status } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";

const SandboxList = graphql(`
  query Sandboxes($projectId: ID!, $after: String) {
    page: sandboxes(projectId: $projectId, first: 200, after: $after) {
      nodes { kind name recorded observed unobservedReason notice }
      pageInfo { endCursor }
    }
  }
`);

const OperateSandbox = graphql(`
  mutation OperateSandbox($projectId: ID!, $operation: SandboxOperation!) {
    sessionId: operateSandbox(projectId: $projectId, operation: $operation)
  }
`);

const OPERATIONS = ["START", "STOP", "REMOVE"] as const;

export function Sandboxes() {
  const { projectId } = useProject();
  const [sessionId, setSessionId] = useState<string>();
  return (
    <>
      <Section title="Sandboxes" about="What each was last told to be, and what it is now.">
        <Loaded
          from={useList(SandboxList, { projectId })}
          what="the sandboxes"
          empty={<Empty title="There is no sandbox now" />}
        >
          {(rows) => (
            <Table
              label="Sandboxes"
              rows={rows}
              columns={[
                {
                  name: "Sandbox",
                  cell: ({ kind, name, notice }) => (
                    <div className="stack tight">
                      <span>
                        {words(kind)} <code className="muted">{name.slice(-8)}</code>
                      </span>
                      {notice && <small>{notice}</small>}
                    </div>
                  ),
                },
                { name: "Recorded", cell: ({ recorded }) => <Status of={recorded} /> },
                {
                  name: "Observed",
                  cell: (row) => (row.observed ? <Status of={row.observed} /> : row.unobservedReason),
                },
              ]}
            />
          )}
        </Loaded>
      </Section>
      <Section title="The project's own sandbox" about="A removal waits for an approval.">
        <Needs least="MAINTAINER" to="operate it">
          <div className="row">
            {OPERATIONS.map((operation) => (
              <Action
                key={operation}
                run={async () =>
                  setSessionId((await change(OperateSandbox, { projectId, operation })).sessionId)
                }
              >
                {words(operation)}
              </Action>
            ))}
          </div>
        </Needs>
        {sessionId && (
          <div className="card short-log">
            <Log key={sessionId} sessionId={sessionId} />
            <Decisions about={(item) => item.sessionId === sessionId} />
          </div>
        )}
      </Section>
    </>
  );
}

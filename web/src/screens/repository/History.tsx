import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { words } from "@/lib/format";
import { useActorNames } from "@/lib/members";
import { useProject } from "@/lib/viewer";
import { Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";
import { Time } from "@/ui/Time";

const RepositoryHistory = graphql(`
  query RepositoryHistory($projectId: ID!, $after: String) {
    page: repositoryHistory(projectId: $projectId, first: 200, after: $after) {
      nodes { kind at actor steps { description } }
      pageInfo { endCursor }
    }
  }
`);

const SHOWN = 50;

export function History() {
  const history = useList(RepositoryHistory, { projectId: useProject().id });
  const nameOf = useActorNames();
  return (
    <Section title="Latest history">
      <Loaded from={history} what="the history" empty={<Empty title="Nothing has been decided about it" />}>
        {(events) => (
          <Table
            label="History"
            rows={events.slice(-SHOWN).reverse()}
            columns={[
              {
                name: "What",
                cell: ({ kind, steps }) => (
                  <>
                    {words(kind)} <small>{steps.length === 1 && steps[0]?.description}</small>
                  </>
                ),
              },
              { name: "Who", cell: ({ actor }) => nameOf(actor) },
              { name: "When", cell: ({ at }) => <Time of={at} /> },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}

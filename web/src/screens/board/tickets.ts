import { graphql, type ResultOf, type VariablesOf } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { projectPath } from "@/lib/viewer";

const Tickets = graphql(`
  query Tickets($projectId: ID!, $after: String) {
    page: tickets(projectId: $projectId, first: 200, after: $after) {
      nodes { id key title storyId module state gate branch runId dependsOn blocked { reason code origin } }
      pageInfo { endCursor }
    }
  }
`);

export type Ticket = ResultOf<typeof Tickets>["page"]["nodes"][number];

export const useTickets = (projectId: string | undefined) =>
  useList(Tickets, projectId ? { projectId } : null);

export const Imported = graphql(`
  fragment Imported on Import { created finished notes tickets { id } }
`);

export const ImportTickets = graphql(
  `
  mutation ImportTickets($projectId: ID!, $text: String, $file: TicketFile) {
    importTickets(projectId: $projectId, text: $text, file: $file) { ...Imported }
  }
`,
  [Imported],
);

export const PrepareModel = graphql(`
  mutation PrepareModel($projectId: ID, $wanted: String!) { prepareModel(projectId: $projectId, wanted: $wanted) }
`);

const StartRun = graphql(`
  mutation StartRun($projectId: ID!, $ticketIds: [ID!]!, $budgetUsd: Money!, $ticketBudgetUsd: Money, $model: String!) {
    startRun(
      projectId: $projectId, ticketIds: $ticketIds, budgetUsd: $budgetUsd, ticketBudgetUsd: $ticketBudgetUsd,
      model: $model, bindingsFirst: true
    ) { id }
  }
`);

/** Agents without a binding get the workspace's obvious model. Returns the address of the run's log. */
export async function startRun(run: Omit<VariablesOf<typeof StartRun>, "model">) {
  const { prepareModel: model } = await change(PrepareModel, { projectId: run.projectId, wanted: "" });
  const { startRun } = await change(StartRun, { ...run, model });
  return projectPath(run.projectId, "runs", startRun.id, "activity");
}

export const COLUMNS = ["To do", "In progress", "At the gates", "Ready to merge", "Done"] as const;

export function columnOf({ state, gate }: Pick<Ticket, "state" | "gate">): (typeof COLUMNS)[number] {
  if (state === "IN_REVIEW") return gate === "PERSON" ? "Ready to merge" : "At the gates";
  return ({ TO_DO: "To do", IN_PROGRESS: "In progress", DONE: "Done" } as const)[state];
}

export const canStart = ({ state, blocked }: Pick<Ticket, "state" | "blocked">) =>
  state === "TO_DO" && !blocked;

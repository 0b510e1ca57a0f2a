import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { spentOf, usd } from "@/lib/format";
import { Status, toneOf } from "@/ui/Badge";
import { Meter } from "@/ui/Meter";

export const BudgetFacts = graphql(`
  fragment BudgetFacts on Budget {
    kind subject policy state notice timeZone
    amounts { limitUsd spentUsd heldUsd }
  }
`);

export type Budget = ResultOf<typeof BudgetFacts>;

const Budgets = graphql(
  `query Budgets($projectId: ID!) {
    budgets(projectId: $projectId, kinds: [PROJECT, AREA], first: 10) { nodes { ...BudgetFacts } }
  }`,
  [BudgetFacts],
);

/** The project's own budget, then those of its areas. */
export function useBudgets(projectId: string, follows?: "steps") {
  const found = useQuery(Budgets, { projectId }, { follows });
  const isArea = ({ kind }: Budget) => Number(kind === "AREA");
  return { ...found, data: found.data?.budgets.nodes.toSorted((one, other) => isArea(one) - isArea(other)) };
}

export const budgetName = ({ kind, subject }: Budget) =>
  kind === "PROJECT" ? "The project's budget" : `The ${subject} area's budget`;

/** Its state for everyone, and its amounts for those to whom the server gives them. */
export function BudgetUse({ name, budget }: { name: string; budget: Budget }) {
  const { state, amounts, timeZone, policy } = budget;
  return (
    <div className="stack tight">
      <div className="row">
        <span className="grow clip">{name}</span>
        {(!amounts || state !== "FINE") && <Status of={state} />}
      </div>
      {amounts && (
        <>
          <Meter
            whole={Number(amounts.limitUsd)}
            parts={[
              [Number(amounts.spentUsd), state === "FINE" ? undefined : toneOf(state)],
              [Number(amounts.heldUsd), "neutral"],
            ]}
          />
          <small>
            {spentOf(amounts.spentUsd, amounts.limitUsd)}
            {timeZone && " this month"}
            {!!Number(amounts.heldUsd) && `, ${usd(amounts.heldUsd)} held`}
            {policy === "ALLOW" && ", not enforced"}
          </small>
        </>
      )}
    </div>
  );
}

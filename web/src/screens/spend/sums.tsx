import { graphql, type ResultOf } from "@/api/graphql";
import { compact, percent, plural, usd } from "@/lib/format";
import { Figure } from "@/ui/Page";

export const Sums = graphql(`
  fragment Sums on Spend {
    costUsd calls estimatedCalls unpricedCalls inputTokens outputTokens cacheShare
  }
`);

export type Spend = ResultOf<typeof Sums>;

/** An amount that rests on an estimated count is marked, and an unknown one is not called zero. */
export function Cost({ of: { costUsd, calls, estimatedCalls, unpricedCalls } }: { of: Spend }) {
  if (unpricedCalls === calls) return "Not known";
  if (!estimatedCalls) return usd(costUsd);
  return <span title={`${plural(estimatedCalls, "call")} estimated`}>≈ {usd(costUsd)}</span>;
}

export const cacheShareText = ({ cacheShare }: Spend) =>
  cacheShare === null ? "Not said" : percent(cacheShare);

export function Totals({ name, total }: { name: string; total: Spend }) {
  const doubts = [
    total.estimatedCalls && `${plural(total.estimatedCalls, "call")} estimated`,
    total.unpricedCalls && `${plural(total.unpricedCalls, "call")} of unknown cost left out`,
  ];
  return (
    <div className="figures">
      <Figure name={name} note={doubts.filter(Boolean).join(", ")}>
        <Cost of={total} />
      </Figure>
      <Figure name="Model calls">{total.calls.toLocaleString("en-US")}</Figure>
      <Figure name="Tokens in / out">
        {compact(total.inputTokens)} / {compact(total.outputTokens)}
      </Figure>
      <Figure name="Input read from cache">{cacheShareText(total)}</Figure>
    </div>
  );
}

import { graphql, type ResultOf } from "@/api/graphql";
import { useList } from "@/api/reading";
import { exactUsd } from "@/lib/format";

const Models = graphql(`
  query Models($after: String) {
    page: models(first: 200, after: $after) {
      nodes {
        id provider active available movingAlias aliasTarget uses contextTokens maxOutputTokens
        priceVaries priceSource
        price { rates { input output cacheRead cacheWrite } tiers { aboveInputTokens } }
        abilities { tools readsImages makesImages reasoning embedding }
      }
      pageInfo { endCursor }
    }
  }
`);

export type Model = ResultOf<typeof Models>["page"]["nodes"][number];

export const useModels = () => useList(Models, {});

export const Providers = graphql(`
  query Providers {
    providers { name dialect url builtIn needsKey routes defaultModel }
    keys { id provider url savedAt }
  }
`);

export const SwitchModels = graphql(`
  mutation SwitchModels($models: [String!]!, $active: Boolean!) {
    switchModels(models: $models, active: $active) { id }
  }
`);

export const SyncModels = graphql(`
  mutation SyncModels($provider: String!) {
    syncModels(provider: $provider) { provider found added returned madeUnavailable skipped failure { reason } }
  }
`);

export const SaveKey = graphql(`
  mutation SaveKey($provider: String!, $key: String!) { saveKey(provider: $provider, key: $key) }
`);

export const ABILITIES = [
  ["tools", "Tool calling"],
  ["reasoning", "Reasoning"],
  ["readsImages", "Reads images"],
  ["makesImages", "Makes images"],
  ["embedding", "Embedding"],
] as const;

export function ratesText(price: { rates: { input: string; output: string } } | null) {
  if (!price) return "No price";
  const { input, output } = price.rates;
  return Number(input) || Number(output) ? `${exactUsd(input)} / ${exactUsd(output)}` : "Free";
}

export const priceText = (model: Model) =>
  model.priceVaries && !model.price ? "Price varies" : ratesText(model.price);

/** Why it cannot be switched on or chosen. */
export function obstacle({ available, movingAlias, aliasTarget }: Model) {
  if (!available) return "Unavailable: it has left its provider's list";
  if (movingAlias) return `A moving alias${aliasTarget ? `, now for ${aliasTarget}` : ""}`;
  return undefined;
}

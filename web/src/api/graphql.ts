import { initGraphQLTada } from "gql.tada";
import type { introspection } from "../../generated/schema";

export type { ResultOf, TadaDocumentNode as Document, VariablesOf } from "gql.tada";

export const graphql = initGraphQLTada<{
  introspection: introspection;
  disableMasking: true;
  scalars: { ID: string; Money: string; Time: string; Date: string; Base64: string; Count: number };
}>();

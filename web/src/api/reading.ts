import { type AnyVariables, createRequest } from "@urql/core";
import { useSyncExternalStore } from "react";
import { ask } from "./client";
import type { Document } from "./graphql";
import { type Resource, resource, type Source, type State } from "./resource";

export interface Reading<T> extends State<T> {
  retry?: () => void;
}

type Options = Pick<Source<unknown>, "follows">;

interface Connection<N> {
  nodes: N[];
  pageInfo: { endCursor: string | null };
}

const NOTHING = {};
const never = () => () => {};

export function useResource<T>(wanted: Resource<T> | null): Reading<T> {
  const state = useSyncExternalStore<State<T>>(wanted?.subscribe ?? never, () => wanted?.state ?? NOTHING);
  return { ...state, retry: wanted?.refresh };
}

function sourced<T, R, V extends AnyVariables>(document: Document<R, V>, variables: V, source: Source<T>) {
  const key = String(createRequest(document, variables).key);
  return resource(key, { projectId: variables?.projectId, ...source });
}

export function query<R, V extends AnyVariables>(
  document: Document<R, V>,
  variables: NoInfer<V>,
  options?: Options,
) {
  return sourced(document, variables, { ...options, load: () => ask(document, variables) });
}

/** A query that stays current. With null for its variables, nothing is asked. */
export function useQuery<R, V extends AnyVariables>(
  document: Document<R, V>,
  variables: NoInfer<V> | null,
  options?: Options,
) {
  return useResource(variables && query(document, variables, options));
}

/** Every page of a list, which the query names `page` and continues with `$after`. */
export function useList<N, V extends { after?: string | null }>(
  document: Document<{ page: Connection<N> }, V>,
  variables: NoInfer<V> | null,
  options?: Options,
) {
  async function load(show: (part: N[]) => void) {
    let nodes: N[] = [];
    let after: string | null = null;
    do {
      const { page }: { page: Connection<N> } = await ask(document, { ...(variables as V), after });
      nodes = nodes.concat(page.nodes);
      after = page.pageInfo.endCursor;
      if (after && nodes.length) show(nodes);
    } while (after);
    return nodes;
  }
  return useResource(variables && sourced(document, variables, { ...options, load }));
}

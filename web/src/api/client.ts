import {
  type AnyVariables,
  Client,
  type CombinedError,
  fetchExchange,
  subscriptionExchange,
} from "@urql/core";
import { createClient } from "graphql-ws";
import type { Document } from "./graphql";

const PASSING = ["OFFLINE", "UNAVAILABLE", "TIMEOUT", "RATE_LIMITED"];

/** The server's answer when it says no, or the lack of an answer. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly code = "INVALID",
  ) {
    super(message);
  }

  /** Whether asking again later may work. */
  get passing() {
    return PASSING.includes(this.code);
  }

  static from(error: unknown) {
    return error instanceof Refusal ? error : new Refusal(String(error), "INTERNAL");
  }
}

function refusalOf({ graphQLErrors: [first], response }: CombinedError) {
  if (first) return new Refusal(first.message, String(first.extensions.code));
  if (response?.status === 413) return new Refusal("That is more than 16 MiB. Send less.", "TOO_LARGE");
  return new Refusal("The server cannot be reached. Check your connection.", "OFFLINE");
}

const PING_MS = 15_000;
let unanswered: number | undefined;

export const socket = createClient({
  url: `${location.origin.replace("http", "ws")}/graphql`,
  retryAttempts: Number.POSITIVE_INFINITY,
  shouldRetry: () => true,
  retryWait: (tries) =>
    new Promise((resume) => setTimeout(resume, Math.min(250 * 2 ** tries, 5000) * (1 + Math.random() / 2))),
  lazyCloseTimeout: 1000,
  // A connection that a sleeping laptop or a change of network has killed never closes by itself.
  keepAlive: PING_MS,
  on: {
    ping(received) {
      if (!received) unanswered = window.setTimeout(() => socket.terminate(), PING_MS);
    },
    pong(received) {
      if (received) clearTimeout(unanswered);
    },
    closed: () => clearTimeout(unanswered),
  },
});

const client = new Client({
  url: "/graphql",
  preferGetMethod: false,
  // The gateway answers in the first format on offer that can stream.
  fetchOptions: { headers: { accept: "application/json" } },
  exchanges: [
    fetchExchange,
    subscriptionExchange({
      forwardSubscription: (request) => ({
        subscribe: (sink) => ({
          unsubscribe: socket.subscribe({ ...request, query: request.query ?? "" }, sink),
        }),
      }),
    }),
  ],
});

/** Sends a query or a mutation. Any error is thrown as a `Refusal`. */
export async function ask<R, V extends AnyVariables>(document: Document<R, V>, variables: NoInfer<V>) {
  const mutates = document.definitions.some((each) => "operation" in each && each.operation === "mutation");
  const { data, error } = await (mutates
    ? client.mutation(document, variables)
    : client.query(document, variables));
  if (error) throw refusalOf(error);
  return data as R;
}

const RESUBSCRIBE_MS = 2000;

/** Subscribes, and again whenever the server ends that. Returns the function that stops it. */
export function listen<R, V extends AnyVariables>(
  document: Document<R, V>,
  variables: NoInfer<V>,
  hear: (data: R) => void,
  refused?: () => void,
) {
  let timer: number | undefined;
  let subscription: { unsubscribe(): void };

  function open() {
    subscription = client.subscription(document, variables).subscribe(({ data, error, hasNext }) => {
      if (data) hear(data);
      if (error) refused?.();
      if (error || !hasNext) {
        clearTimeout(timer);
        timer = window.setTimeout(() => {
          subscription.unsubscribe();
          open();
        }, RESUBSCRIBE_MS);
      }
    });
  }

  open();
  return () => {
    clearTimeout(timer);
    subscription.unsubscribe();
  };
}

import type { AnyVariables } from "@urql/core";
import { useState } from "react";
import { ask, Refusal } from "./client";
import type { Document } from "./graphql";
import { concerned } from "./resource";

const CATCH_UP_MS = 1500;

/** Sends a mutation, then reads the screen again: whatever the answer, it shows what the server confirms. */
export async function change<R, V extends AnyVariables>(document: Document<R, V>, variables: NoInfer<V>) {
  try {
    return await ask(document, variables);
  } finally {
    const stale = concerned({ projectId: variables?.projectId ?? null, cause: "MUTATION" });
    await Promise.race([
      Promise.all(stale.map((each) => each.refresh())),
      new Promise((resume) => setTimeout(resume, CATCH_UP_MS)),
    ]);
  }
}

/** The progress of one control's work. `attempt` resolves to whether it succeeded. */
export function useAttempt(refused?: (refusal: Refusal) => void) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<Refusal>();

  async function attempt(work: () => unknown) {
    setBusy(true);
    setError(undefined);
    try {
      await work();
      return true;
    } catch (thrown) {
      (refused ?? setError)(Refusal.from(thrown));
      return false;
    } finally {
      setBusy(false);
    }
  }

  return { busy, error, attempt };
}

import { type ReactNode, useState } from "react";
import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { plural } from "@/lib/format";
import { useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Dialog } from "@/ui/Dialog";
import { Facts } from "@/ui/Page";
import { toast } from "@/ui/Toasts";

const PromoteStories = graphql(`
  mutation PromoteStories($projectId: ID!, $stories: [String!]) {
    promoteStories(projectId: $projectId, stories: $stories) { warnings results { reference error { message } } }
  }
`);

const BATCH = 200;

/** Each story succeeds or fails alone, so those that fail are listed with the server's reasons. */
export function Promote({ keys, children }: { keys: string[]; children: ReactNode }) {
  const { projectId } = useProject();
  const [refused, setRefused] = useState<[string, string][]>([]);

  async function promote() {
    const failures: typeof refused = [];
    let notes: string[] = [];
    for (let start = 0; start < keys.length; start += BATCH) {
      const stories = keys.slice(start, start + BATCH);
      const { results, warnings } = (await change(PromoteStories, { projectId, stories })).promoteStories;
      for (const { reference, error } of results) if (error) failures.push([reference, error.message]);
      notes = warnings;
    }
    setRefused(failures);
    const promoted = keys.length - failures.length;
    if (promoted) toast([`${plural(promoted, "story is", "stories are")} ready.`, ...notes].join(" "));
  }

  return (
    <>
      <Action look="primary" disabled={!keys.length} run={promote}>
        {children}
      </Action>
      {!!refused.length && (
        <Dialog title="Not promoted" look="wide" close={() => setRefused([])}>
          <Facts of={Object.fromEntries(refused)} />
        </Dialog>
      )}
    </>
  );
}

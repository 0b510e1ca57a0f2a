import { graphql, type ResultOf } from "@/api/graphql";
import { useActorNames } from "@/lib/members";
import { Time } from "@/ui/Time";

export const Provenance = graphql(`
  fragment Provenance on Provenance { version author at }
`);

export function Written({ by: { version, author, at } }: { by: ResultOf<typeof Provenance> }) {
  return (
    <small>
      Version {version}, by {useActorNames()(author)}, <Time of={at} />
    </small>
  );
}

import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";

const Team = graphql(`
  query Team {
    agents { name does talks tools }
  }
`);

export const useTeam = () => useQuery(Team, {}, { follows: "nothing" });

/** The one who is only a model, and no part of the flow. */
export const ASSISTANT = "assistant";

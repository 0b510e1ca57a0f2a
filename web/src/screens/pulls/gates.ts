import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";

const Gates = graphql(`
  query Gates {
    gates { gate name blocking human evidence }
  }
`);

/** The server's registry of gates, in order. */
export const useGates = () => useQuery(Gates, {}, { follows: "nothing" }).data?.gates ?? [];

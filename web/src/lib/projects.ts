import { graphql, type ResultOf } from "@/api/graphql";
import { useList } from "@/api/reading";

const Projects = graphql(`
  query Projects($after: String) {
    page: projects(first: 200, after: $after) {
      nodes { id name repository }
      pageInfo { endCursor }
    }
  }
`);

export type Project = ResultOf<typeof Projects>["page"]["nodes"][number];

export const useProjects = () => useList(Projects, {});

import { use } from "react";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { ProjectContext, useMay } from "./viewer";

const Members = graphql(`
  query Members($projectId: ID, $after: String) {
    page: members(projectId: $projectId, first: 200, after: $after) {
      nodes { id name role inherited creator }
      pageInfo { endCursor }
    }
  }
`);

/** Those of the project in view, or else of the workspace. */
export function useMembers() {
  const projectId = use(ProjectContext)?.id;
  return useList(Members, useMay("VIEWER") ? { projectId } : null, { follows: "mutations" });
}

/** Turns `user:ID` and `agent:NAME` into what people call them. */
export function useActorNames() {
  const members = useMembers().data;
  return (actor: string | null) => {
    const [, kind, id = ""] = /^(\w+):(.*)$/.exec(actor ?? "") ?? [];
    if (kind === "user") return members?.find((member) => member.id === id)?.name ?? "a person";
    return kind === "agent" ? id : "Tallyworks";
  };
}

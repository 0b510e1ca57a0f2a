// Who is looking, at which project, and what their role lets them do.

import { createContext, type ReactNode, use } from "react";
import { graphql, type ResultOf } from "@/api/graphql";

export const ROLES = ["VIEWER", "DEVELOPER", "MAINTAINER", "OWNER"] as const;
export type Role = (typeof ROLES)[number];

export const Me = graphql(`
  query Me {
    me { id name role hasPassword workspace { id name } }
  }
`);

export interface ProjectInView {
  id: string;
  name: string;
  role: Role | null;
}

export const MeContext = createContext<ResultOf<typeof Me>["me"] | null>(null);
export const ProjectContext = createContext<ProjectInView | null>(null);

export function useMe() {
  const me = use(MeContext);
  if (!me) throw new Error("Nobody is signed in.");
  return me;
}

export const projectPath = (projectId: string, ...parts: string[]) =>
  ["/projects", projectId, ...parts.map(encodeURIComponent)].join("/");

export function useProject() {
  const project = use(ProjectContext);
  if (!project) throw new Error("No project is in view.");
  return { ...project, projectId: project.id, path: projectPath.bind(null, project.id) };
}

export const atLeast = (held: Role | null, needed: Role) =>
  held !== null && ROLES.indexOf(held) >= ROLES.indexOf(needed);

/** The role in the project that is in view, or else in the workspace. */
export function useRole(inWorkspace = false) {
  const me = useMe();
  const project = use(ProjectContext);
  return project && !inWorkspace ? project.role : me.role;
}

export const useMay = (needed: Role, inWorkspace = false) => atLeast(useRole(inWorkspace), needed);

interface Need {
  least: Role;
  /** Ends the sentence "You need the … role to". */
  to: string;
  inWorkspace?: boolean;
}

/** One line that says why controls are disabled, if they are. */
export function Lacks({ least, to, inWorkspace }: Need) {
  if (useMay(least, inWorkspace)) return null;
  return (
    <p className="lacks">
      You need the {least.toLowerCase()} role{inWorkspace && " in the workspace"} to {to}.
    </p>
  );
}

/** Shows its controls to everyone. Below the role they are disabled, and a line says why. */
export function Needs({ children, ...need }: Need & { children: ReactNode }) {
  return (
    <fieldset className="needs" disabled={!useMay(need.least, need.inWorkspace)}>
      {children}
      <Lacks {...need} />
    </fieldset>
  );
}

import { useSearchParams } from "wouter";
import { useProject } from "@/lib/viewer";

/** The file or folder that the address names, and the addresses of others at the same ref. */
export function usePlace() {
  const { projectId, path: projectPath } = useProject();
  const [parameters] = useSearchParams();
  const ref = parameters.get("ref") ?? "";
  const file = parameters.get("file");
  return {
    projectId,
    ref,
    file,
    path: file ?? parameters.get("folder") ?? "",
    line: Number(parameters.get("line")),
    href: (place: { file?: string; folder?: string; line?: string }) =>
      `${projectPath("code")}?${new URLSearchParams(ref ? { ...place, ref } : place)}`,
  };
}

import { Plus } from "lucide-react";
import { useLocation } from "wouter";
import { useProjects } from "@/lib/projects";
import { projectPath } from "@/lib/viewer";
import { Dialog } from "@/ui/Dialog";
import { Initial } from "@/ui/Initial";
import { Picker } from "@/ui/Picker";

/** Goes to the same screen of another project. */
export function ProjectSwitcher({ close }: { close(): void }) {
  const projects = useProjects().data ?? [];
  const [path, navigate] = useLocation();
  const screen = (path.startsWith("/projects/") && path.split("/")[3]) || "board";
  const places = [
    ...projects.map(({ id, name }) => ({ name, href: projectPath(id, screen), mark: <Initial of={name} /> })),
    { name: "New project", href: "/workspace/start", mark: <Plus /> },
  ];
  const picks = places.map(({ name, href, mark }) => ({
    key: href,
    text: name,
    content: (
      <>
        {mark}
        <span className="clip">{name}</span>
      </>
    ),
    choose() {
      close();
      navigate(href);
    },
  }));
  return (
    <Dialog title="Projects" look="bare" close={close}>
      <Picker label="Search projects" picks={picks} />
    </Dialog>
  );
}

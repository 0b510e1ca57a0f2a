import { useState } from "react";
import { useRoute } from "wouter";
import { useLiveUpdates } from "@/api/changes";
import { useProjects } from "@/lib/projects";
import { Dialog } from "@/ui/Dialog";
import { OpenNavigation } from "@/ui/Page";
import { Palette } from "./Palette";
import { ProjectSwitcher } from "./ProjectSwitcher";
import { Routes } from "./Routes";
import { Sidebar } from "./Sidebar";
import { ShortcutList, useShortcuts } from "./shortcuts";

export type Overlay = "palette" | "projects" | "shortcuts" | "navigation";

/** The project in the address, or else the one that was there last. */
function useCurrentProject() {
  const projects = useProjects().data ?? [];
  const [, inAddress] = useRoute("/projects/:id/*");
  if (inAddress) localStorage.setItem("project", inAddress.id);
  return projects.find(({ id }) => id === localStorage.getItem("project")) ?? projects[0];
}

export function Shell() {
  const connected = useLiveUpdates();
  const project = useCurrentProject();
  const [overlay, open] = useState<Overlay>();
  const close = () => open(undefined);
  useShortcuts(project?.id, open);

  return (
    <div className="shell">
      <a className="skip button plain" href="#content">
        Skip to the content
      </a>
      <Sidebar className="off-phone" project={project} open={open} />
      <main id="content" tabIndex={-1}>
        <p className="offline" role="status">
          {!connected && "Reconnecting. What you see may be out of date."}
        </p>
        <OpenNavigation value={() => open("navigation")}>
          <Routes />
        </OpenNavigation>
      </main>
      {overlay === "navigation" && (
        <Dialog title="Menu" look="drawer" close={close}>
          <Sidebar project={project} open={open} />
        </Dialog>
      )}
      {overlay === "palette" && <Palette project={project} open={open} />}
      {overlay === "projects" && <ProjectSwitcher close={close} />}
      {overlay === "shortcuts" && (
        <Dialog title="Keyboard shortcuts" close={close}>
          <ShortcutList />
        </Dialog>
      )}
    </div>
  );
}

import { CircleDot, Folder, Keyboard, type LucideIcon, Plus, Settings, SunMoon } from "lucide-react";
import type { ReactNode } from "react";
import { useLocation } from "wouter";
import { type Project, useProjects } from "@/lib/projects";
import { setTheme, THEMES } from "@/lib/theme";
import { projectPath } from "@/lib/viewer";
import { useTickets } from "@/screens/board/tickets";
import { Dialog } from "@/ui/Dialog";
import { type Pick, Picker } from "@/ui/Picker";
import { PROJECT_SETTINGS, placesOf, WORKSPACE_PLACES, WORKSPACE_SETTINGS } from "./places";
import type { Overlay } from "./Shell";

export function Palette({ project, open }: { project?: Project; open(overlay?: Overlay): void }) {
  const [, navigate] = useLocation();
  const projects = useProjects().data ?? [];
  const tickets = useTickets(project?.id).data ?? [];

  function command(Icon: LucideIcon, text: string, goal: string | (() => void), aside?: ReactNode): Pick {
    return {
      key: `${text} ${typeof goal === "string" && goal}`,
      text: `${text} ${typeof aside === "string" ? aside : ""}`,
      content: (
        <>
          <Icon />
          <span className="grow clip">{text}</span>
          <small>{aside}</small>
        </>
      ),
      choose() {
        open();
        if (typeof goal === "string") navigate(goal);
        else goal();
      },
    };
  }

  function inProject({ id, name }: Project) {
    const board = projectPath(id, "board");
    return [
      command(Plus, "New ticket", `${board}?new=ticket`, name),
      ...PROJECT_SETTINGS.map(([tab, title]) =>
        command(Settings, title, projectPath(id, "settings", tab), `Settings of ${name}`),
      ),
      ...tickets.map((each) => command(CircleDot, each.title, `${board}?ticket=${each.id}`, "Ticket")),
    ];
  }

  const picks = [
    ...[...placesOf(project?.id), ...WORKSPACE_PLACES].map(({ icon, name, href, key }) =>
      command(icon, name, href, <kbd className="off-phone">g {key}</kbd>),
    ),
    ...projects.map(({ id, name }) => command(Folder, name, projectPath(id, "board"), "Project")),
    command(Plus, "New project", "/workspace/start"),
    ...WORKSPACE_SETTINGS.map(([tab, title]) =>
      command(Settings, title, `/workspace/settings/${tab}`, "Workspace settings"),
    ),
    ...THEMES.map((theme) => command(SunMoon, `Theme: ${theme}`, () => setTheme(theme))),
    command(Keyboard, "Keyboard shortcuts", () => open("shortcuts")),
    ...(project ? inProject(project) : []),
  ];

  return (
    <Dialog title="Go to" look="bare" close={() => open()}>
      <Picker label="Search places, projects and tickets" picks={picks} />
    </Dialog>
  );
}

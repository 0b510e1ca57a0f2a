import { ChevronsUpDown, CircleUser, Search } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { ask } from "@/api/client";
import { graphql } from "@/api/graphql";
import { type Project, useProjects } from "@/lib/projects";
import { setTheme, THEMES, useTheme } from "@/lib/theme";
import { projectPath, useMe } from "@/lib/viewer";
import { useInbox } from "@/screens/inbox/useInbox";
import { Badge } from "@/ui/Badge";
import { Menu } from "@/ui/Menu";
import { toastRefusal } from "@/ui/Toasts";
import logo from "./logo.svg";
import { type Place, placesOf, WORKSPACE_PLACES } from "./places";
import type { Overlay } from "./Shell";
import { MODIFIER } from "./shortcuts";

const SignOut = graphql(`
  mutation SignOut { signOut }
`);

const signOut = () => ask(SignOut, {}).then(() => location.assign("/"), toastRefusal);

interface SidebarProps {
  className?: string;
  project: Project | undefined;
  /** With nothing, it closes what is open. */
  open(overlay?: Overlay): void;
}

export function Sidebar({ className = "", project, open }: SidebarProps) {
  const me = useMe();
  const theme = useTheme();
  const projects = useProjects().data ?? [];
  const waiting = useInbox().data?.length;
  const [path, navigate] = useLocation();

  function go(href: string) {
    navigate(href);
    open();
  }

  function link({ name, href, icon: Icon }: Place, badge?: ReactNode) {
    const here = path === href || path.startsWith(`${href}/`);
    return (
      <Link key={href} className="place" href={href} aria-current={here && "page"} onClick={() => open()}>
        <Icon />
        <span className="grow">{name}</span>
        {badge}
      </Link>
    );
  }

  const section = path.startsWith("/projects/") ? path.split("/")[3] : undefined;
  return (
    <nav className={`sidebar ${className}`} aria-label="Main">
      <div className="place">
        <img src={logo} alt="" width={18} height={18} />
        <strong className="clip">{me.workspace.name || "Tallyworks"}</strong>
      </div>
      <button type="button" className="place" onClick={() => open("palette")}>
        <Search />
        <span className="grow">Go to…</span>
        <kbd className="off-phone">{MODIFIER} K</kbd>
      </button>
      {WORKSPACE_PLACES.map((place) =>
        link(place, place.href === "/" && !!waiting && <Badge tone="info">{waiting}</Badge>),
      )}
      {project && (
        <>
          <hr />
          <Menu
            trigger={
              <button type="button" className="place">
                <span className="initial" data-letter={[...project.name][0]} />
                <strong className="grow clip">{project.name}</strong>
                <ChevronsUpDown />
              </button>
            }
            groups={[
              projects.map(({ id, name }) => ({
                label: name,
                current: id === project.id,
                choose: () => go(projectPath(id, section ?? "board")),
              })),
              [{ label: "New project…", choose: () => go("/workspace/start") }],
            ]}
          />
          {placesOf(project.id).map((place) => link(place))}
        </>
      )}
      <div className="grow" />
      <Menu
        trigger={
          <button type="button" className="place">
            <CircleUser />
            <span className="grow clip">{me.name}</span>
          </button>
        }
        groups={[
          THEMES.map((each) => ({
            label: `Theme: ${each}`,
            current: each === theme,
            choose: () => setTheme(each),
          })),
          [
            { label: "Keyboard shortcuts", choose: () => open("shortcuts") },
            { label: "Account", choose: () => go("/workspace/settings/account") },
            { label: "Sign out", choose: signOut },
          ],
        ]}
      />
    </nav>
  );
}

import { ChevronsUpDown, CircleUser, Keyboard, LogOut, Moon, Search, Sun } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { ask } from "@/api/client";
import { graphql } from "@/api/graphql";
import type { Project } from "@/lib/projects";
import { setTheme, useDark } from "@/lib/theme";
import { useMe } from "@/lib/viewer";
import { useInbox } from "@/screens/inbox/useInbox";
import { Badge } from "@/ui/Badge";
import { Action, Button } from "@/ui/Button";
import { Initial } from "@/ui/Initial";
import logo from "./logo.svg";
import { type Place, placesOf, WORKSPACE_PLACES } from "./places";
import type { Overlay } from "./Shell";
import { MODIFIER } from "./shortcuts";

const SignOut = graphql(`
  mutation SignOut { signOut }
`);

const signOut = () => ask(SignOut, {}).then(() => location.assign("/"));

interface SidebarProps {
  className?: string;
  project: Project | undefined;
  /** With nothing, it closes what is open. */
  open(overlay?: Overlay): void;
}

export function Sidebar({ className = "", project, open }: SidebarProps) {
  const me = useMe();
  const dark = useDark();
  const waiting = useInbox().data?.length;
  const [path] = useLocation();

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
          <button type="button" className="place" aria-haspopup="dialog" onClick={() => open("projects")}>
            <Initial of={project.name} />
            <strong className="grow clip">{project.name}</strong>
            <ChevronsUpDown />
          </button>
          {placesOf(project.id).map((place) => link(place))}
        </>
      )}
      <div className="grow" />
      <div className="account">
        <Link className="place grow" href="/workspace/settings/account" onClick={() => open()}>
          <CircleUser />
          <span className="clip">{me.name}</span>
        </Link>
        <Button
          className="off-phone"
          look="quiet"
          icon={Keyboard}
          aria-label="Keyboard shortcuts"
          onClick={() => open("shortcuts")}
        />
        <Button
          look="quiet"
          icon={dark ? Sun : Moon}
          aria-label={dark ? "Light theme" : "Dark theme"}
          onClick={() => setTheme(dark ? "light" : "dark")}
        />
        <Action look="quiet" icon={LogOut} aria-label="Sign out" run={signOut} />
      </div>
    </nav>
  );
}

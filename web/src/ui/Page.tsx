import { ChevronRight, Menu } from "lucide-react";
import { createContext, type ReactNode, use, useEffect } from "react";
import { Link } from "wouter";
import { ProjectContext } from "@/lib/viewer";
import { Button } from "./Button";

export const OpenNavigation = createContext(() => {});

interface PageProps {
  title: string;
  /** The list that this is one item of. */
  parent?: { title: string; href: string };
  actions?: ReactNode;
  /** Tabs or filters, which stay in place under the title. */
  bar?: ReactNode;
  /** `fill` leaves scrolling to the content, as a virtual list needs. */
  width?: "narrow" | "wide" | "fill";
  children: ReactNode;
}

export function Page({ title, parent, actions, bar, width = "wide", children }: PageProps) {
  const project = use(ProjectContext)?.name;
  useEffect(() => {
    document.title = [title, project, "Tallyworks"].filter(Boolean).join(" · ");
  }, [title, project]);
  return (
    <>
      <header className="page-head">
        <Button
          className="on-phone"
          look="quiet"
          icon={Menu}
          aria-label="Menu"
          onClick={use(OpenNavigation)}
        />
        <div className="crumbs">
          {project && (
            <span className="crumb off-phone">
              {project} <ChevronRight />
            </span>
          )}
          {parent && (
            <span className="crumb off-phone">
              <Link href={parent.href}>{parent.title}</Link> <ChevronRight />
            </span>
          )}
          <h1>{title}</h1>
        </div>
        {actions && <div className="page-actions">{actions}</div>}
      </header>
      {bar && <div className="bar">{bar}</div>}
      {width === "fill" ? (
        <div className="fill">{children}</div>
      ) : (
        <div className="scroll" tabIndex={0}>
          <div className={`page ${width}`}>{children}</div>
        </div>
      )}
    </>
  );
}

interface SectionProps {
  title: string;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Section({ title, about, actions, children }: SectionProps) {
  return (
    <section className="section">
      <div className="section-head">
        <div className="grow">
          <h2>{title}</h2>
          {about && <p className="muted">{about}</p>}
        </div>
        {actions}
      </div>
      {children}
    </section>
  );
}

/** Names with their values. Those without a value are left out. */
export function Facts({ of }: { of: Record<string, ReactNode> }) {
  return (
    <dl className="facts">
      {Object.entries(of).map(
        ([name, value]) =>
          !!value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Figure({ name, note, children }: { name: string; note?: ReactNode; children: ReactNode }) {
  return (
    <div className="figure">
      <small>{name}</small>
      <strong>{children}</strong>
      {note && <small>{note}</small>}
    </div>
  );
}

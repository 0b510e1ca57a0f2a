// What stands in for content: it is loading, it failed, or there is none.

import { CircleAlert, Info, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import type { Reading } from "@/api/reading";
import type { Tone } from "./Badge";
import { Sentence } from "./Sentence";

export function Problem({ error, children }: { error: { message: string }; children?: ReactNode }) {
  return (
    <div className="notice bad" role="alert">
      <CircleAlert />
      <p>
        <Sentence text={error.message} />
      </p>
      {children}
    </div>
  );
}

export function Notice({
  tone = "neutral",
  action,
  children,
}: {
  tone?: Tone;
  action?: ReactNode;
  children: ReactNode;
}) {
  return (
    <div className={`notice ${tone}`}>
      <Info />
      <p>{typeof children === "string" ? <Sentence text={children} /> : children}</p>
      {action}
    </div>
  );
}

export function Loading({ what }: { what: string }) {
  return (
    <p className="loading" role="status">
      Loading {what}…
    </p>
  );
}

interface LoadedProps<T> {
  from: Reading<T>;
  /** Ends "Loading" and "Could not load". */
  what: string;
  /** Shown in place of a list that has nothing in it. */
  empty?: ReactNode;
  children(data: T): ReactNode;
}

export function Loaded<T>({ from: { data, error, retry }, what, empty, children }: LoadedProps<T>) {
  if (data !== undefined) return empty && Array.isArray(data) && !data.length ? empty : children(data);
  if (!error) return <Loading what={what} />;
  return (
    <div className="failed">
      <Problem error={{ message: `Could not load ${what}. ${error.message}` }}>
        <button type="button" className="button plain" onClick={retry}>
          Try again
        </button>
      </Problem>
    </div>
  );
}

interface EmptyProps {
  icon?: LucideIcon;
  title: string;
  action?: ReactNode;
  children?: ReactNode;
}

export function Empty({ icon: Icon, title, action, children }: EmptyProps) {
  return (
    <div className={Icon ? "empty large" : "empty"}>
      {Icon && <Icon />}
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {action}
    </div>
  );
}

import { Search as Magnifier } from "lucide-react";
import { Link } from "wouter";
import { type Choices, Options } from "./Form";

interface TabsProps {
  label: string;
  choices: Choices;
  current: string;
  href(value: string): string;
}

function reveal(tab: HTMLElement | null) {
  tab?.scrollIntoView({ block: "nearest", inline: "center" });
}

/** Links to the parts of a screen. */
export function Tabs({ label, choices, current, href }: TabsProps) {
  return (
    <nav className="tabs" aria-label={label}>
      {choices.map(([value, text]) => (
        <Link
          key={value}
          href={href(value)}
          ref={value === current ? reveal : undefined}
          aria-current={value === current ? "page" : undefined}
        >
          {text}
        </Link>
      ))}
    </nav>
  );
}

interface FilterProps {
  label: string;
  value: string;
  set(value: string): void;
}

export function Filter({ label, value, set, choices }: FilterProps & { choices: Choices }) {
  return (
    <select aria-label={label} value={value} onChange={(event) => set(event.target.value)}>
      <Options choices={choices} />
    </select>
  );
}

/** The `/` key goes to it. */
export function Search({ label, value, set }: FilterProps) {
  return (
    <div className="search">
      <Magnifier />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        onChange={(event) => set(event.target.value)}
      />
    </div>
  );
}

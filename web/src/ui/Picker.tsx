import { Autocomplete } from "@base-ui/react/autocomplete";
import { type ReactNode, useState } from "react";
import { matches } from "@/lib/format";

export interface Pick {
  key: string;
  /** What a search looks in. */
  text: string;
  content: ReactNode;
  disabled?: boolean;
  choose(): void;
}

const SHOWN = 80;

/** A list to search and choose from, by keyboard or by pointer. */
export function Picker({ label, picks, children }: { label: string; picks: Pick[]; children?: ReactNode }) {
  const [search, setSearch] = useState("");
  const found = picks.filter((each) => matches(search, each.text));
  return (
    <Autocomplete.Root
      open
      inline
      autoHighlight="always"
      keepHighlight
      items={found.slice(0, SHOWN)}
      filter={null}
      value={search}
      onValueChange={(value, { reason }) => reason !== "item-press" && setSearch(value)}
      itemToStringValue={(each: Pick) => each.text}
    >
      <Autocomplete.Input className="picker-input" aria-label={label} placeholder={label} />
      {children}
      <Autocomplete.List className="picker-list" aria-label={label}>
        {(each: Pick) => (
          <Autocomplete.Item
            key={each.key}
            className="item"
            value={each}
            disabled={each.disabled}
            onClick={each.choose}
          >
            {each.content}
          </Autocomplete.Item>
        )}
      </Autocomplete.List>
      <p className="picker-note" role="status">
        {!found.length && "Nothing matches."}
        {found.length > SHOWN && `${found.length - SHOWN} more. Type to narrow the list.`}
      </p>
    </Autocomplete.Root>
  );
}

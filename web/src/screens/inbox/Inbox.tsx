import "./inbox.css";
import { useState } from "react";
import { Capped } from "@/ui/Capped";
import { Empty, Loaded, Problem } from "@/ui/States";
import { ItemCard } from "./ItemCard";
import { type Item, useHoldups, useInbox } from "./useInbox";

export function Inbox() {
  const inbox = useInbox();
  const empty = <Empty title="Nothing needs you">Approvals, questions, handoffs and merges come here.</Empty>;
  return (
    <Loaded from={inbox} what="the inbox" empty={empty}>
      {(items) => (
        <>
          {inbox.error && (
            <Problem error={{ message: `A project is missing here. ${inbox.error.message}` }} />
          )}
          <Capped className="card divided" items={items} first={20}>
            {(item) => <ItemCard key={item.key} item={item} placed />}
          </Capped>
        </>
      )}
    </Loaded>
  );
}

/** What the agents on this screen wait for, kept in view at its foot. */
export function Decisions({ about }: { about(item: Item): boolean }) {
  const [all, showAll] = useState(false);
  const items = useHoldups().filter(about);
  if (!items.length) return null;
  return (
    <section className="decisions" aria-label="Waiting for a person">
      <div className="card divided">
        {(all ? items : items.slice(0, 1)).map((item) => (
          <ItemCard key={item.key} item={item} />
        ))}
        {!all && items.length > 1 && (
          <button type="button" className="line muted" onClick={() => showAll(true)}>
            Show {items.length - 1} more
          </button>
        )}
      </div>
    </section>
  );
}

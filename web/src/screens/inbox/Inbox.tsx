import "./inbox.css";
import { useState } from "react";
import { useProject } from "@/lib/viewer";
import { Button } from "@/ui/Button";
import { Empty, Loaded, Problem } from "@/ui/States";
import { ItemCard } from "./ItemCard";
import { holdsAgentsUp, type Item, useInbox, useWaiting } from "./useInbox";

const AT_FIRST = 20;

export function Inbox() {
  const inbox = useInbox();
  const [shown, setShown] = useState(AT_FIRST);
  const empty = <Empty title="Nothing needs you">Approvals, questions, handoffs and merges come here.</Empty>;
  return (
    <Loaded from={inbox} what="the inbox" empty={empty}>
      {(items) => (
        <>
          {inbox.error && (
            <Problem error={{ message: `A project is missing here. ${inbox.error.message}` }} />
          )}
          <div className="card divided">
            {items.slice(0, shown).map((item) => (
              <ItemCard key={item.key} item={item} placed />
            ))}
          </div>
          {items.length > shown && (
            <Button onClick={() => setShown(shown + 100)}>Show more ({items.length - shown})</Button>
          )}
        </>
      )}
    </Loaded>
  );
}

/** What the agents on this screen wait for, kept in view at its foot. */
export function Decisions({ about }: { about(item: Item): boolean }) {
  const { projectId } = useProject();
  const [all, showAll] = useState(false);
  const items = useWaiting().data?.filter(
    (item) => item.project.id === projectId && holdsAgentsUp(item) && about(item),
  );
  if (!items?.length) return null;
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

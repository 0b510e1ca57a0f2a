import "./log.css";
import { ArrowDown } from "lucide-react";
import { useLayoutEffect, useMemo, useRef, useState } from "react";
import type { VirtualizerHandle } from "virtua";
import { Button } from "@/ui/Button";
import { Empty, Loaded } from "@/ui/States";
import { VirtualList } from "@/ui/VirtualList";
import { type Entry, entriesOf } from "./entries";
import { Folds } from "./Fold";
import { LogEntry } from "./LogEntry";
import { useDrafts } from "./useDrafts";
import { useLog } from "./useLog";

interface LogProps {
  sessionId: string;
  ticketId?: string;
  /** Given when the log is of several tickets, so that each entry can say which it is about. */
  titles?: Map<string, string>;
  /** The numbers of events that the screen shows elsewhere. */
  hidden?: (number | null)[];
}

const NEAR_END_PX = 60;
const NEAR_START_PX = 3000;

function Entries({
  entries,
  titles,
  earlier,
}: { entries: Entry[]; earlier(): void } & Pick<LogProps, "titles">) {
  const list = useRef<VirtualizerHandle>(null);
  const frame = useRef<HTMLDivElement>(null);
  const last = useRef({ offset: 0, height: 0 });
  const [following, setFollowing] = useState(true);
  const [unfolded, setUnfolded] = useState<Record<string, boolean>>({});

  // When earlier entries arrive, the list keeps its distance from the end and not from the start.
  const firstKey = useRef(entries[0]?.key);
  const grewAtStart = firstKey.current !== entries[0]?.key;
  useLayoutEffect(() => {
    firstKey.current = entries[0]?.key;
    if (!following || !frame.current) return;
    const toEnd = () => list.current?.scrollToIndex(entries.length - 1, { align: "end" });
    const resizing = new ResizeObserver(toEnd);
    resizing.observe(frame.current);
    toEnd();
    return () => resizing.disconnect();
  }, [entries, following]);

  function scrolled(offset: number) {
    if (!list.current || !frame.current) return;
    // When a card below it goes, the list grows and the browser scrolls it back. That is not the person.
    const height = frame.current.clientHeight;
    if (offset + height > list.current.scrollSize - NEAR_END_PX) setFollowing(true);
    else if (offset < last.current.offset && height <= last.current.height) setFollowing(false);
    last.current = { offset, height };
    if (offset < NEAR_START_PX) earlier();
  }

  function fold(key: string, open: boolean) {
    if (open) setFollowing(false);
    setUnfolded({ ...unfolded, [key]: open });
  }

  return (
    <div ref={frame} className="fill log">
      <Folds value={{ unfolded, fold }}>
        <VirtualList
          ref={list}
          label="Log"
          className="reading"
          items={entries}
          shift={grewAtStart}
          onScroll={scrolled}
        >
          {(entry, index) => (
            <LogEntry
              key={entry.key}
              entry={entry}
              previous={entries[index - 1]}
              about={titles?.get(entry.event.ticketId ?? "")}
            />
          )}
        </VirtualList>
      </Folds>
      {!following && (
        <Button className="to-end" icon={ArrowDown} onClick={() => setFollowing(true)}>
          Latest
        </Button>
      )}
    </div>
  );
}

export function Log({ sessionId, ticketId, titles, hidden }: LogProps) {
  const log = useLog(sessionId, ticketId || null);
  const drafts = useDrafts(sessionId, ticketId || null, log.data);
  const stored = useMemo(() => log.data && entriesOf(log.data), [log.data]);
  const entries = stored?.filter(({ event }) => !hidden?.includes(event.number)).concat(drafts);
  return (
    <Loaded
      from={{ ...log, data: entries }}
      what="the log"
      empty={
        <div className="fill">
          <Empty icon={ArrowDown} title="Nothing has happened yet" />
        </div>
      }
    >
      {(all) => <Entries entries={all} titles={titles} earlier={log.earlier} />}
    </Loaded>
  );
}

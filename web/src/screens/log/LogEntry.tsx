import { Bot, User } from "lucide-react";
import { useActorNames } from "@/lib/members";
import { Output, Prose } from "@/ui/Prose";
import { Sentence } from "@/ui/Sentence";
import { Time } from "@/ui/Time";
import type { Entry } from "./entries";
import { Fold } from "./Fold";
import { ToolCall } from "./ToolCall";

interface LogEntryProps {
  entry: Entry;
  previous?: Entry;
  /** The title of its ticket, where the log has several. */
  about?: string;
}

const isWritten = (entry?: Entry) => entry?.kind === "answer" || entry?.kind === "draft";

/** An agent's steps in a row stand under one name. */
function continues({ entry, previous }: LogEntryProps) {
  if (!previous || !isWritten(entry) || !isWritten(previous)) return false;
  const [now, before] = [entry.event, previous.event];
  return (
    now.agent === before.agent &&
    now.ticketId === before.ticketId &&
    (now.model ?? before.model) === before.model
  );
}

function Speaker({ entry: { kind, event }, about }: LogEntryProps) {
  const nameOf = useActorNames();
  const isPerson = kind === "message";
  return (
    <div className="speaker">
      <span className={`avatar ${isPerson ? "neutral" : "info"}`}>{isPerson ? <User /> : <Bot />}</span>
      <strong className="clip">{isPerson ? nameOf(event.actor) : event.agent}</strong>
      <small className="grow clip">
        {[isPerson ? `to ${event.agent}` : event.model, about].filter(Boolean).join(" · ")}
      </small>
      <small>{event.at && <Time of={event.at} />}</small>
    </div>
  );
}

function Content({ entry, previous, about }: LogEntryProps) {
  const { key, event } = entry;
  switch (entry.kind) {
    case "message":
      return (
        <div className="said">
          {entry.cancelled ? (
            <p className="muted">Taken back before it was read.</p>
          ) : (
            <Prose text={event.detail} />
          )}
        </div>
      );
    case "draft":
      return entry.text ? <Prose text={entry.text} /> : <p className="thinking">Thinking</p>;
    case "answer":
      return (
        <>
          {event.said && <Prose text={event.said} />}
          {entry.calls.map((call, index) => (
            <ToolCall key={index} id={`${key} ${index}`} call={call} />
          ))}
        </>
      );
    case "note": {
      const line = (
        <>
          <span className={`grow verbatim ${event.failed ? "toned bad" : ""}`}>
            <Sentence text={entry.line} />
          </span>
          {previous?.event.ticketId !== event.ticketId && !entry.line.includes(about ?? "") && (
            <small className="about clip">{about}</small>
          )}
        </>
      );
      return (
        <Fold id={key} line={line}>
          {entry.more && <Output text={entry.more} />}
        </Fold>
      );
    }
  }
}

export function LogEntry(props: LogEntryProps) {
  const { kind } = props.entry;
  return (
    <div className={`entry ${kind}`} data-after={props.previous?.kind}>
      {kind !== "note" && !continues(props) && <Speaker {...props} />}
      <div className="entry-content">
        <Content {...props} />
      </div>
    </div>
  );
}

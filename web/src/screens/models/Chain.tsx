import "./models.css";
import { graphql, type ResultOf } from "@/api/graphql";
import { words } from "@/lib/format";
import { toneOf } from "@/ui/Badge";

export const ChainLink = graphql(`
  fragment ChainLink on Link {
    state inheritedFrom
    binding { level subject model }
    reason { message }
  }
`);

type Link = ResultOf<typeof ChainLink>;

const STATES = { IN_EFFECT: "in effect", OUTRANKED: "outranked", SKIPPED: "skipped", EMPTY: "not set" };

function levelName({ binding: { level, subject }, inheritedFrom }: Link) {
  if (inheritedFrom) return `From ${inheritedFrom}`;
  if (level === "AREA") return `Area ${subject}`;
  return subject === "*" ? "All agents" : words(level);
}

/** Every level that could decide a model, strongest first, as the server judges it. */
export function Chain({ links }: { links: readonly Link[] }) {
  return (
    <>
      <ol className="chain">
        {links.map((link, index) => (
          <li key={index} className={toneOf(link.state)} data-state={link.state}>
            {levelName(link)}
            {link.binding.model && <strong> {link.binding.model}</strong>}
            <span className={link.state === "EMPTY" ? "unseen" : undefined}> · {STATES[link.state]}</span>
          </li>
        ))}
      </ol>
      {links.map(
        ({ reason }, index) =>
          reason && (
            <small key={index} className="toned warn">
              {reason.message}
            </small>
          ),
      )}
      {!links.some(({ state }) => state === "IN_EFFECT") && (
        <small className="toned warn">No level gives it a model.</small>
      )}
    </>
  );
}

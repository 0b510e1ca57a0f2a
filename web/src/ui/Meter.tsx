import type { Tone } from "./Badge";

/** A thin bar of shares of a whole. It repeats figures that stand beside it in words. */
export function Meter({ parts, whole }: { parts: (readonly [number, Tone?])[]; whole: number }) {
  return (
    <span className="meter" aria-hidden>
      {parts.map(([amount, tone], index) => (
        <span key={index} className={tone} style={{ width: `${whole ? (100 * amount) / whole : 0}%` }} />
      ))}
    </span>
  );
}

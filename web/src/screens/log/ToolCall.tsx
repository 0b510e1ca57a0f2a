import { Fragment } from "react";
import { unmasked } from "@/lib/format";
import { Badge } from "@/ui/Badge";
import { Output } from "@/ui/Prose";
import type { Call } from "./entries";
import { Fold } from "./Fold";

/** Each argument as text. A model can write anything, so what is no JSON object is shown as it is. */
function argumentsOf({ arguments: written }: Call): [string, string][] {
  try {
    const parsed = JSON.parse(written);
    if (parsed.constructor !== Object) return [["arguments", written]];
    return Object.entries(parsed).map(([name, value]) => [
      name,
      typeof value === "string" ? value : JSON.stringify(value, null, 2),
    ]);
  } catch {
    return [["arguments", written]];
  }
}

const GISTS = ["command", "path", "title", "name", "module", "verdict", "summary", "reason"];

export function ToolCall({ id, call }: { id: string; call: Call }) {
  const given = argumentsOf(call);
  const [gist] = GISTS.flatMap((wanted) => given.find(([name]) => name === wanted)?.[1] ?? []);
  const parts = call.result ? [...given, ["result", call.result.detail]] : given;
  const line = (
    <>
      <code className="tool">{call.name}</code>
      <code className="clip">{gist && unmasked(gist.slice(0, 200))}</code>
      {call.result?.failed && <Badge tone="bad">Failed</Badge>}
    </>
  );
  return (
    <Fold id={id} line={line}>
      {parts.map(([name, text], index) => (
        <Fragment key={index}>
          <small>{name}</small>
          <Output text={text || "(nothing)"} />
        </Fragment>
      ))}
    </Fold>
  );
}

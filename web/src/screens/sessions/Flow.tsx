import { Check } from "lucide-react";
import { ASSISTANT, useTeam } from "./team";

const OUTSIDE = [ASSISTANT, "appsec"];

/** The planning agents in the server's order: who has had their turn, and whose it is. */
export function Flow({ agent, agents }: { agent: string; agents: string[] }) {
  const flow = useTeam().data?.agents.filter(({ name, talks }) => talks && !OUTSIDE.includes(name)) ?? [];
  return (
    <ol className="flow" aria-label="Where the team is">
      {flow.map(({ name, does }) => (
        <li key={name} title={does} aria-current={name === agent ? "step" : undefined}>
          {name !== agent && agents.includes(name) && (
            <Check className="toned good" aria-label="Done:" role="img" />
          )}
          {name}
        </li>
      ))}
    </ol>
  );
}

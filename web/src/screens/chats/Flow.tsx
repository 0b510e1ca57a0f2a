import { Check } from "lucide-react";
import { useTeam } from "./team";

/** The planning agents in the server's order: who has had their turn, and whose it is. */
export function Flow({ agent, agents }: { agent: string; agents: string[] }) {
  const team = useTeam().data?.agents ?? [];
  const flow = team.slice(0, team.findIndex(({ tools }) => tools.includes("propose_plan")) + 1);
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

import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { Needs, useProject } from "@/lib/viewer";
import { useTeam } from "@/screens/chats/team";
import { Binding, Bindings } from "@/screens/models/Binding";
import { Chain, ChainLink } from "@/screens/models/Chain";
import { Section } from "@/ui/Page";
import { SettingRow } from "@/ui/Setting";
import { Loaded } from "@/ui/States";

const ModelChain = graphql(
  `query ModelChain($projectId: ID!, $agent: String!) {
    modelChain(projectId: $projectId, agent: $agent) { ...ChainLink }
  }`,
  [ChainLink],
);

const Modules = graphql(`
  query Modules($projectId: ID!) {
    backlog(projectId: $projectId) { modules }
  }
`);

export const AREAS = ["dev", "qa", "infra"];

function Agent({ name }: { name: string }) {
  const { projectId } = useProject();
  return (
    <div className="setting">
      <div className="setting-name">
        <strong>{name}</strong>
        <Loaded
          from={useQuery(ModelChain, { projectId, agent: name }, { follows: "mutations" })}
          what="its chain"
        >
          {({ modelChain }) => <Chain links={modelChain} />}
        </Loaded>
      </div>
      <div className="setting-control">
        <Binding level="AGENT" projectId={projectId} subject={name} of={name} />
      </div>
    </div>
  );
}

export function AgentModels() {
  const { projectId } = useProject();
  const team = useTeam().data?.agents.map(({ name }) => name) ?? [];
  const modules = useQuery(Modules, { projectId }).data?.backlog.modules ?? [];
  const bindings = useQuery(Bindings, { projectId }).data?.bindings ?? [];
  const bound = bindings.flatMap(({ level, subject }) =>
    level === "AGENT" && subject && subject !== "*" ? subject : [],
  );
  const names = new Set([...team, ...modules.map((name) => `dev-${name}`), ...bound]);
  return (
    <>
      <Section title="The project and its areas" about="An agent takes the first usable model of its chain.">
        <Needs least="MAINTAINER" to="choose these models">
          <div className="card divided">
            <SettingRow label="The project">
              <Binding level="PROJECT" projectId={projectId} of="the project" />
            </SettingRow>
            {AREAS.map((area) => (
              <SettingRow key={area} label={`The ${area} area`}>
                <Binding level="AREA" projectId={projectId} subject={area} of={`the ${area} area`} />
              </SettingRow>
            ))}
          </div>
        </Needs>
      </Section>
      <Section title="Agents">
        <Needs least="DEVELOPER" to="choose an agent's model">
          <div className="card divided">
            <SettingRow label="All agents" hint="Replaces each agent's own choice, in one step.">
              <Binding level="AGENT" projectId={projectId} subject="*" of="all agents" />
            </SettingRow>
            {[...names].map((name) => (
              <Agent key={name} name={name} />
            ))}
          </div>
        </Needs>
      </Section>
    </>
  );
}

import { graphql, type VariablesOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { Section } from "@/ui/Page";
import { SwitchSetting, TextSetting } from "@/ui/Setting";
import { Loaded } from "@/ui/States";

const ProjectFacts = graphql(`
  query ProjectFacts($projectId: ID!) {
    project(projectId: $projectId) { repository agentNetwork language manualPromotion commands { setup test } }
  }
`);

const UpdateProject = graphql(`
  mutation UpdateProject(
    $projectId: ID!, $repository: String, $setup: String, $test: String, $agentNetwork: Boolean,
    $language: String, $manualPromotion: Boolean
  ) {
    updateProject(
      projectId: $projectId, repository: $repository, setup: $setup, test: $test, agentNetwork: $agentNetwork,
      language: $language, manualPromotion: $manualPromotion
    ) { id }
  }
`);

export function General() {
  const { projectId } = useProject();
  const update = (changes: Omit<VariablesOf<typeof UpdateProject>, "projectId">) =>
    change(UpdateProject, { projectId, ...changes });
  return (
    <Section title="The project" about="The commands are detected, until you type your own.">
      <Loaded from={useQuery(ProjectFacts, { projectId })} what="the project">
        {({ project }) => (
          <Needs least="MAINTAINER" to="change the project">
            <div className="card divided">
              <TextSetting
                label="Repository"
                hint="A git URL, or a folder on the server."
                value={project.repository ?? ""}
                save={(repository) => update({ repository })}
              />
              <TextSetting
                label="Setup command"
                hint="Installs dependencies, with network access."
                className="mono"
                placeholder="None"
                value={project.commands.setup}
                save={(setup) => update({ setup })}
              />
              <TextSetting
                label="Test command"
                hint="Its result on the exact commit is the evidence."
                className="mono"
                placeholder="None"
                value={project.commands.test}
                save={(test) => update({ test })}
              />
              <SwitchSetting
                label="Agents' commands can reach the network"
                hint="With this on, an agent could send your code elsewhere."
                value={project.agentNetwork}
                save={(agentNetwork) => update({ agentNetwork })}
              />
              <TextSetting
                label="Language"
                hint="Of its rules, stories and documents."
                placeholder="That of the idea"
                value={project.language ?? ""}
                save={(language) => update({ language })}
              />
              <SwitchSetting
                label="Only people promote stories"
                hint="The product owner agent then proposes them."
                value={project.manualPromotion}
                save={(manualPromotion) => update({ manualPromotion })}
              />
            </div>
          </Needs>
        )}
      </Loaded>
    </Section>
  );
}

import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useMay, useProject } from "@/lib/viewer";
import { ModelPicker } from "@/screens/models/ModelPicker";
import { Action } from "@/ui/Button";
import { Section } from "@/ui/Page";
import { SettingRow, SwitchSetting } from "@/ui/Setting";
import { Loaded } from "@/ui/States";

const Learners = graphql(`
  query Learners($projectId: ID!, $inWorkspace: Boolean!) {
    workSettings(projectId: $projectId) { retrospective profiler }
    toolRouter @include(if: $inWorkspace)
  }
`);
const SwitchLearners = graphql(`
  mutation SwitchLearners($projectId: ID!, $retrospective: Boolean, $profiler: Boolean) {
    updateWorkSettings(projectId: $projectId, retrospective: $retrospective, profiler: $profiler) { profiler }
  }
`);
const SetRouter = graphql(`
  mutation SetToolRouter($model: String!) { setToolRouter(model: $model) }
`);

const LEARNERS = [
  ["retrospective", "Retrospective", "Reads each session that closes after a setback or a person's word."],
  ["profiler", "Profiler", "Reads a person's messages after five new ones, at most four times a day."],
] as const;

export function Switches() {
  const { projectId } = useProject();
  const found = useQuery(Learners, { projectId, inWorkspace: useMay("VIEWER", true) });
  return (
    <Loaded from={found} what="the switches">
      {({ workSettings, toolRouter }) => (
        <>
          <Section title="Learning agents" about="A round costs at most $0.30, and an idle project nothing.">
            <Needs least="MAINTAINER" to="switch them">
              <div className="card divided">
                {LEARNERS.map(([name, label, hint]) => (
                  <SwitchSetting
                    key={name}
                    label={label}
                    hint={hint}
                    value={workSettings[name]}
                    save={(on) => change(SwitchLearners, { projectId, [name]: on })}
                  />
                ))}
              </div>
            </Needs>
          </Section>
          {toolRouter !== undefined && (
            <Section
              title="Tool router"
              about="For the whole workspace, a small model narrows each step's tools."
            >
              <Needs least="OWNER" to="set the router" inWorkspace>
                <div className="card">
                  <SettingRow
                    label={toolRouter ? "It is on" : "It is off"}
                    hint="It breaks a provider's prompt cache, which can double the cost."
                  >
                    {toolRouter ? (
                      <Action run={() => change(SetRouter, { model: "" })}>Switch off</Action>
                    ) : (
                      <ModelPicker
                        label="Choose its model"
                        title="The router's model"
                        choose={(model) => change(SetRouter, { model })}
                      />
                    )}
                  </SettingRow>
                </div>
              </Needs>
            </Section>
          )}
        </>
      )}
    </Loaded>
  );
}

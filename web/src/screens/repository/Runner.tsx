import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { plural } from "@/lib/format";
import { Needs, useProject } from "@/lib/viewer";
import { Status } from "@/ui/Badge";
import { Confirms } from "@/ui/Dialog";
import { Section } from "@/ui/Page";
import { SettingRow, TextSetting } from "@/ui/Setting";
import { FolderPicker } from "./FolderPicker";

const RunnerOfProject = graphql(`
  query Runner($projectId: ID!) {
    location(projectId: $projectId) {
      runner { connected machine path notice mirror lastRound { state files reason } }
    }
  }
`);
const ChooseRunnerFolder = graphql(`
  mutation ChooseRunnerFolder($projectId: ID!, $path: String!) {
    chooseRunnerFolder(projectId: $projectId, path: $path) { path }
  }
`);
const SetMirrorFolder = graphql(`
  mutation SetMirrorFolder($projectId: ID!, $path: String!) { setMirrorFolder(projectId: $projectId, path: $path) { mirror } }
`);
const ReleaseRunner = graphql(`
  mutation ReleaseRunner($projectId: ID!) { releaseRunner(projectId: $projectId) }
`);

/** Shown only for a project that lives on a person's machine. */
export function Runner() {
  const { projectId } = useProject();
  const runner = useQuery(RunnerOfProject, { projectId }).data?.location?.runner;
  if (!runner) return null;
  const { connected, machine, notice, lastRound } = runner;
  const chooseFolder = (path: string) => change(ChooseRunnerFolder, { projectId, path });
  const rounds = {
    NEVER: "Nothing has been copied yet.",
    SYNCED: `The last copy wrote ${plural(lastRound.files, "file")}.`,
    FAILED: `The last copy failed. ${lastRound.reason}`,
  };
  return (
    <Section
      title="Runner"
      about="The repository and its sandboxes are on this machine. Work waits while it is away."
    >
      <Needs least="DEVELOPER" to="choose its folder">
        <div className="card divided">
          <SettingRow label={machine ?? "No machine has connected"} hint={notice}>
            <Status of={connected ? "ONLINE" : "OFFLINE"} />
          </SettingRow>
          <TextSetting label="The repository's folder" value={runner.path ?? ""} save={chooseFolder} />
        </div>
        <FolderPicker runnerOf={projectId} choose={chooseFolder} />
      </Needs>
      <Needs least="MAINTAINER" to="change the mirror, or to release the runner">
        <div className="card">
          <TextSetting
            label="Mirror folder"
            hint={`Gets each commit's files. ${rounds[lastRound.state]}`}
            placeholder="None"
            value={runner.mirror ?? ""}
            save={(path) => change(SetMirrorFolder, { projectId, path })}
          />
        </div>
        <Confirms
          look="plain"
          label="Release"
          title="Release the runner?"
          submit={() => change(ReleaseRunner, { projectId })}
        >
          The project forgets this machine and its folders, so that another runner can take it.
        </Confirms>
      </Needs>
    </Section>
  );
}

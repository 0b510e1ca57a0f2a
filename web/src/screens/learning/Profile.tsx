import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Asks } from "@/ui/Dialog";
import { Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";

const MyProfile = graphql(`
  query MyProfile($projectId: ID!) {
    myProfile(projectId: $projectId) { optedOut ratings { skill level reason } }
  }
`);
const SetProfiling = graphql(`
  mutation SetProfiling($optedOut: Boolean!) { setProfiling(optedOut: $optedOut) }
`);
const RunProfiler = graphql(`
  mutation RunProfiler($projectId: ID!) { runProfiler(projectId: $projectId) }
`);

export function Profile() {
  const { projectId } = useProject();
  const controls = (
    <div className="row wrap">
      <Needs least="DEVELOPER" to="start the profiler">
        <Action run={() => change(RunProfiler, { projectId })}>Update</Action>
      </Needs>
      <Asks
        label="Opt out"
        title="Opt out of profiling?"
        action="Delete my profiles"
        danger
        submit={() => change(SetProfiling, { optedOut: true })}
      >
        <p>Your profiles in all of the workspace's projects are deleted, with the logs that made them.</p>
      </Asks>
    </div>
  );
  const optIn = <Action run={() => change(SetProfiling, { optedOut: false })}>Opt in</Action>;
  return (
    <Loaded from={useQuery(MyProfile, { projectId })} what="your profile">
      {({ myProfile: { optedOut, ratings } }) => (
        <Section
          title="Your profile"
          about="A model's reading of your own messages, so that agents explain the right things. Only you see it."
          actions={optedOut ? optIn : controls}
        >
          {ratings.length ? (
            <Table
              label="Your skills"
              rows={ratings}
              columns={[
                { name: "Skill", cell: (each) => each.skill },
                { name: "Of 5", look: "number", cell: (each) => each.level },
                { name: "Why", cell: (each) => each.reason },
              ]}
            />
          ) : (
            <Empty title={optedOut ? "You have opted out" : "It has not rated you yet"} />
          )}
        </Section>
      )}
    </Loaded>
  );
}

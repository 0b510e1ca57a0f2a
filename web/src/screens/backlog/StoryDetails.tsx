import { Link } from "wouter";
import { Refusal } from "@/api/client";
import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { columnOf } from "@/screens/board/tickets";
import { Badge, Status } from "@/ui/Badge";
import { Asks, Confirms, Dialog } from "@/ui/Dialog";
import { TextArea } from "@/ui/Form";
import { Facts, Section } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { SavedSelect } from "@/ui/Setting";
import { Loaded, Notice } from "@/ui/States";
import { Promote } from "./Promote";
import { StoryForm } from "./StoryForm";
import { Provenance, Written } from "./Written";

const OneStory = graphql(
  `query Story($projectId: ID!, $story: String!) {
    story(projectId: $projectId, story: $story) {
      key title epic state proposed archived missing returnedBecause
      requirements definitionOfReady definitionOfDone ruleKeys
      tickets { id key title module state gate blocked { reason } }
      provenance { ...Provenance }
    }
    backlog(projectId: $projectId) { modules }
  }`,
  [Provenance],
);

const ReturnStory = graphql(`
  mutation ReturnStory($projectId: ID!, $story: String!, $reason: String!) {
    returnStory(projectId: $projectId, story: $story, reason: $reason) { key }
  }
`);
const ArchiveStory = graphql(`
  mutation ArchiveStory($projectId: ID!, $story: String!) { archiveStory(projectId: $projectId, story: $story) { key } }
`);
const AssignModule = graphql(`
  mutation AssignModule($projectId: ID!, $reference: String!, $module: String!) {
    assignModules(projectId: $projectId, assignments: [{ reference: $reference, module: $module }]) {
      results { error { message } }
    }
  }
`);

export type Story = ResultOf<typeof OneStory>["story"];

function Controls({ story }: { story: Story }) {
  const target = { projectId: useProject().id, story: story.key };
  const isDraft = story.state === "DRAFT";
  return (
    <div className="row wrap">
      {isDraft && <Promote keys={[story.key]}>Promote</Promote>}
      {isDraft && <StoryForm story={story} />}
      {(story.proposed || story.state === "READY") && (
        <Asks
          label="Return"
          title="Return it to the product owner"
          action="Return"
          submit={(values) => change(ReturnStory, { ...target, reason: values.text("reason") })}
        >
          <TextArea label="What is wrong with it?" name="reason" required />
        </Asks>
      )}
      {isDraft && (
        <Confirms
          look="plain"
          label="Archive"
          title="Archive it?"
          submit={() => change(ArchiveStory, target)}
        >
          It leaves the backlog for good.
        </Confirms>
      )}
    </div>
  );
}

function Tickets({ story, modules }: { story: Story; modules: string[] }) {
  const { projectId, path } = useProject();
  async function assign(reference: string, module: string) {
    const { assignModules } = await change(AssignModule, { projectId, reference, module });
    const error = assignModules.results[0]?.error;
    if (error) throw new Refusal(error.message);
  }
  return (
    <div className="card divided">
      {story.tickets.map((ticket) => (
        <div key={ticket.id} className="line">
          <Link className="grow" href={`${path("board")}?ticket=${ticket.id}`}>
            {ticket.title}
          </Link>
          {story.state === "DRAFT" && modules.length ? (
            <SavedSelect
              aria-label={`Module of ${ticket.key}`}
              choices={[...new Set([ticket.module ?? "", ...modules])].map((name) => [
                name,
                name || "No module",
              ])}
              value={ticket.module ?? ""}
              save={(module) => assign(ticket.id, module)}
            />
          ) : (
            <small>{ticket.module}</small>
          )}
          {ticket.blocked ? <Status of="BLOCKED" /> : <Badge>{columnOf(ticket)}</Badge>}
        </div>
      ))}
    </div>
  );
}

export function StoryDetails({ story: key, close }: { story: string; close(): void }) {
  const { projectId, path } = useProject();
  const found = useQuery(OneStory, { projectId, story: key });
  return (
    <Dialog title={`${key} ${found.data?.story.title ?? ""}`} look="side" close={close}>
      <Loaded from={found} what="the story">
        {({ story, backlog }) => (
          <>
            <div className="row wrap">
              <Status of={story.archived ? "ARCHIVED" : story.proposed ? "PROPOSED" : story.state} />
              <Written by={story.provenance} />
            </div>
            {story.returnedBecause && <Notice tone="warn">Returned: {story.returnedBecause}</Notice>}
            {!!story.missing.length && <Notice>To be ready it needs {story.missing.join(", ")}.</Notice>}
            <Facts
              of={{
                Epic: story.epic,
                "It must": !!story.requirements.length && (
                  <Prose text={story.requirements.map((each) => `- ${each}`).join("\n")} />
                ),
                "Ready when": story.definitionOfReady,
                "Done when": story.definitionOfDone,
                Rules: !!story.ruleKeys.length && (
                  <span className="row wrap">
                    {story.ruleKeys.map((rule) => (
                      <Link key={rule} href={`${path("backlog", "rules")}?search=${rule}`}>
                        {rule}
                      </Link>
                    ))}
                  </span>
                ),
              }}
            />
            {!story.archived && (
              <Needs least="DEVELOPER" to="change a story">
                {!!story.tickets.length && (
                  <Section title="Tickets">
                    <Tickets story={story} modules={backlog.modules} />
                  </Section>
                )}
                <Controls story={story} />
              </Needs>
            )}
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

import { Plus } from "lucide-react";
import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { useProject } from "@/lib/viewer";
import { Asks } from "@/ui/Dialog";
import { Input, TextArea, type Values } from "@/ui/Form";
import { toast } from "@/ui/Toasts";
import type { Story } from "./StoryDetails";

const SaveStory = graphql(`
  mutation SaveStory(
    $projectId: ID!, $story: String!, $title: String!, $epic: String!, $requirements: [String!],
    $ready: String!, $done: String!, $rules: [String!], $tickets: [TicketInput!]
  ) {
    saveStory(
      projectId: $projectId, story: $story, title: $title, epic: $epic, requirements: $requirements,
      definitionOfReady: $ready, definitionOfDone: $done, rules: $rules, tickets: $tickets
    ) { warnings }
  }
`);

const split = (text: string, at: string | RegExp) =>
  text
    .split(at)
    .map((each) => each.trim())
    .filter(Boolean);

/** Writes a new draft, or edits one. */
export function StoryForm({ story }: { story?: Story }) {
  const { projectId } = useProject();
  const requirements = story?.requirements.join("\n") ?? "";
  const tickets = story?.tickets.map(({ title }) => title).join("\n") ?? "";

  async function submit(values: Values) {
    // A list that was not touched is left out, so that the server keeps what this form does not show.
    const lines = (name: string, before: string) =>
      values.text(name) === before ? null : split(values.text(name), "\n");
    const { saveStory } = await change(SaveStory, {
      projectId,
      story: story?.key ?? "",
      title: values.text("title"),
      epic: values.text("epic"),
      requirements: lines("requirements", requirements),
      ready: values.text("ready"),
      done: values.text("done"),
      rules: split(values.text("rules"), /[\s,]+/),
      tickets: lines("tickets", tickets)?.map((title) => ({ title })),
    });
    saveStory.warnings.forEach(toast);
  }

  return (
    <Asks
      icon={story ? undefined : Plus}
      label={story ? "Edit" : "New story"}
      title={story ? `Edit ${story.key}` : "New story"}
      size="wide"
      action="Save"
      submit={submit}
    >
      <Input label="Title" name="title" defaultValue={story?.title} required />
      <div className="fields">
        <Input label="Epic" name="epic" defaultValue={story?.epic ?? ""} />
        <Input label="Rules" name="rules" placeholder="R1, R4" defaultValue={story?.ruleKeys.join(", ")} />
      </div>
      <TextArea label="Requirements, one a line" name="requirements" defaultValue={requirements} />
      <Input label="Ready when" name="ready" defaultValue={story?.definitionOfReady} />
      <Input label="Done when" name="done" defaultValue={story?.definitionOfDone} />
      <TextArea label="Tickets, one a line" name="tickets" defaultValue={tickets} />
    </Asks>
  );
}

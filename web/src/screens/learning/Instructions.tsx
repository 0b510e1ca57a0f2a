import { graphql } from "@/api/graphql";
import { useList, useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Opens } from "@/ui/Dialog";
import { Form, TextArea } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { Output } from "@/ui/Prose";
import { Loaded } from "@/ui/States";
import { Time } from "@/ui/Time";
import { toast } from "@/ui/Toasts";

const InEffect = graphql(`
  query Instructions($projectId: ID!) { instructions(projectId: $projectId) { name isPrompt text at } }
`);
const Versions = graphql(`
  query InstructionVersions($projectId: ID!, $name: String!, $isPrompt: Boolean!, $after: String) {
    page: instructionVersions(projectId: $projectId, name: $name, isPrompt: $isPrompt, after: $after) {
      nodes { hash text at }
      pageInfo { endCursor }
    }
  }
`);
const Propose = graphql(`
  mutation ProposeInstructions($projectId: ID!, $name: String!, $isPrompt: Boolean!, $text: String!) {
    proposeInstructions(projectId: $projectId, name: $name, isPrompt: $isPrompt, text: $text)
  }
`);

const LEVELS = [
  [
    false,
    "This project's instructions",
    "Added to one agent's prompt. The entry for dev covers every developer.",
  ],
  [true, "The workspace's prompts", "A changed one replaces the packaged text in every project."],
] as const;

function Editor({ name, isPrompt, close }: { name: string; isPrompt: boolean; close(): void }) {
  const which = { projectId: useProject().id, name, isPrompt };

  async function propose(text: string) {
    await change(Propose, { ...which, text });
    toast("Proposed. A maintainer approves its diff on Home.");
    close();
  }

  return (
    <Loaded from={useList(Versions, which)} what="its versions">
      {([current, ...earlier]) => (
        <Needs least="DEVELOPER" to="propose a change">
          <Form action="Propose" submit={(values) => propose(values.text("text"))}>
            <TextArea label="Text" name="text" rows={12} defaultValue={current?.text} />
          </Form>
          {earlier.map(({ hash, text, at }) => (
            <Section
              key={at ?? hash}
              title={`Version ${hash}`}
              about={at ? <Time of={at} /> : "As the product comes"}
              actions={<Action run={() => propose(text)}>Go back to this</Action>}
            >
              {text && <Output text={text} />}
            </Section>
          ))}
        </Needs>
      )}
    </Loaded>
  );
}

export function Instructions() {
  return (
    <Loaded from={useQuery(InEffect, { projectId: useProject().id })} what="the instructions">
      {({ instructions }) =>
        LEVELS.map(([level, title, about]) => (
          <Section key={title} title={title} about={about}>
            <div className="card divided">
              {instructions
                .filter(({ isPrompt }) => isPrompt === level)
                .map(({ name, text, at }) => (
                  <div key={name} className="line">
                    <div className="grow clip">
                      <div>{name}</div>
                      <small>{text}</small>
                    </div>
                    <small>{at && <Time of={at} />}</small>
                    <Opens look="quiet" label="Open" aria-label={`Open ${name}`} title={name} size="side">
                      {(close) => <Editor name={name} isPrompt={level} close={close} />}
                    </Opens>
                  </div>
                ))}
            </div>
          </Section>
        ))
      }
    </Loaded>
  );
}

import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { useActorNames } from "@/lib/members";
import { Needs, useProject } from "@/lib/viewer";
import { Asks } from "@/ui/Dialog";
import { TextArea } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { Empty, Loaded } from "@/ui/States";
import { Provenance, Written } from "./Written";

const BriefAndDecisions = graphql(
  `query Brief($projectId: ID!) {
    backlog(projectId: $projectId) {
      brief { text provenance { ...Provenance } }
      decisions { key text answer answeredBy }
    }
  }`,
  [Provenance],
);

const SaveBrief = graphql(`
  mutation SaveBrief($projectId: ID!, $text: String!) { saveBrief(projectId: $projectId, text: $text) { text } }
`);

export function Brief() {
  const { projectId } = useProject();
  const nameOf = useActorNames();
  return (
    <Loaded from={useQuery(BriefAndDecisions, { projectId })} what="the brief">
      {({ backlog: { brief, decisions } }) => (
        <>
          <Section
            title="Brief"
            about={brief && <Written by={brief.provenance} />}
            actions={
              <Needs least="DEVELOPER" to="write the brief">
                <Asks
                  label={brief ? "Edit" : "Write one"}
                  title="The brief"
                  size="wide"
                  action="Save"
                  submit={(values) => change(SaveBrief, { projectId, text: values.text("text") })}
                >
                  <TextArea
                    label="What the product is, and who it is for"
                    name="text"
                    rows={14}
                    defaultValue={brief?.text}
                    required
                  />
                </Asks>
              </Needs>
            }
          >
            {brief ? (
              <div className="card padded">
                <Prose text={brief.text} />
              </div>
            ) : (
              <Empty title="No brief yet" />
            )}
          </Section>
          <Section title="Latest decisions" about="Answers that people gave. They outrank requirements.">
            {decisions.length ? (
              <div className="card divided">
                {decisions.map(({ key, text, answer, answeredBy }) => (
                  <div key={key} className="line">
                    <small className="key">{key}</small>
                    <div className="grow">
                      <p className="muted">{text}</p>
                      <p className="verbatim">{answer}</p>
                    </div>
                    <small className="off-phone">{nameOf(answeredBy)}</small>
                  </div>
                ))}
              </div>
            ) : (
              <Empty title="No question has been answered yet" />
            )}
          </Section>
        </>
      )}
    </Loaded>
  );
}

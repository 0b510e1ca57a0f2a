import { useState } from "react";
import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Form, TextArea, type Values } from "@/ui/Form";

const PostComment = graphql(`
  mutation PostComment($projectId: ID!, $ticket: String!, $text: String!) {
    comment(projectId: $projectId, ticket: $ticket, text: $text)
  }
`);

const CancelComment = graphql(`
  mutation CancelComment($projectId: ID!, $ticket: String!, $number: Int!) {
    cancelComment(projectId: $projectId, ticket: $ticket, number: $number)
  }
`);

export function Comment({ ticket }: { ticket: string }) {
  const { projectId } = useProject();
  const [number, setSent] = useState<number>();

  async function submit(values: Values) {
    setSent((await change(PostComment, { projectId, ticket, text: values.text("text") })).comment);
  }

  const sent = number && (
    <>
      <Action run={() => change(CancelComment, { projectId, ticket, number }).then(() => setSent(undefined))}>
        Take it back
      </Action>
      <small className="row" role="status">
        Sent.
      </small>
    </>
  );
  return (
    <Needs least="DEVELOPER" to="comment">
      <Form action="Comment" submit={submit} others={sent}>
        <TextArea
          label="Tell its developer"
          name="text"
          hint="A finished branch goes back to the developer, and then through the gates again."
          required
        />
      </Form>
    </Needs>
  );
}

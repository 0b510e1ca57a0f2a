import { Upload } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { plural } from "@/lib/format";
import { useProject } from "@/lib/viewer";
import { Dialog, Opens } from "@/ui/Dialog";
import { Form, Input, Sent, TextArea, type Values } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { Notice } from "@/ui/States";
import { toast } from "@/ui/Toasts";
import { Imported, ImportTickets } from "./tickets";

const Host = graphql(`
  query Host($projectId: ID!) {
    repository(projectId: $projectId) { host }
  }
`);

const ImportIssues = graphql(
  `
  mutation ImportIssues($projectId: ID!, $numbers: [Int!], $labels: [String!]) {
    importIssues(projectId: $projectId, numbers: $numbers, labels: $labels) { ...Imported }
  }
`,
  [Imported],
);

export function NewTicket({ close }: { close(): void }) {
  const { projectId } = useProject();
  async function submit(values: Values) {
    const { importTickets } = await change(ImportTickets, { projectId, text: values.text("text") });
    if (!importTickets.created) toast("The project already has that ticket.");
  }
  return (
    <Dialog title="New ticket" look="wide" close={close}>
      <Form action="Add ticket" submit={submit} done={close} cancel={close}>
        <TextArea
          label="What should be done?"
          name="text"
          hint="The first line is its title."
          rows={6}
          required
        />
      </Form>
    </Dialog>
  );
}

function base64(file: Blob) {
  return new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split("base64,")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function ImportForm({ close }: { close(): void }) {
  const { projectId, path } = useProject();
  const [result, setResult] = useState<ResultOf<typeof Imported>>();
  const host = useQuery(Host, { projectId }).data?.repository?.host;

  async function submitIssues(values: Values) {
    const numbers = values.text("numbers").match(/\d+/g)?.map(Number);
    const labels = values.optional("labels")?.split(/\s*,\s*/);
    setResult((await change(ImportIssues, { projectId, numbers, labels })).importIssues);
  }

  async function submit(values: Values) {
    const chosen = values.get("file") as File;
    const file = {
      content: await base64(chosen),
      filename: chosen.name,
      titleColumn: values.text("titleColumn"),
      encoding: values.text("encoding"),
    };
    setResult((await change(ImportTickets, { projectId, file })).importTickets);
  }

  if (result) {
    const { created, tickets, finished, notes } = result;
    const status = `${plural(created, "new ticket")}, ${tickets.length - created} already here, ${finished} skipped as finished.`;
    return (
      <Sent status={status} close={close}>
        {notes.map((note) => (
          <Notice key={note}>{note}</Notice>
        ))}
      </Sent>
    );
  }
  return (
    <>
      <Form action="Import" submit={submit} cancel={close}>
        <Input
          label="File"
          name="file"
          type="file"
          hint="Markdown, CSV or JSON, as your tracker exports it. Importing it again makes no duplicates."
          required
        />
        <div className="fields">
          <Input label="Title column" name="titleColumn" hint="Only if its name is unusual." />
          <Input label="Encoding" name="encoding" placeholder="utf-8" />
        </div>
      </Form>
      {host === "PLAIN" && (
        <p className="muted">
          To import issues from your own GitHub or GitLab server,{" "}
          <Link href={path("settings", "repository")}>say which server it is</Link>.
        </p>
      )}
      {(host === "GITHUB" || host === "GITLAB") && (
        <Section
          title="Or the repository's issues"
          about="Those with these numbers, or else the open ones with all these labels."
        >
          <Form inline action="Import issues" submit={submitIssues}>
            <Input label="Numbers" name="numbers" placeholder="12, 15" />
            <Input label="Labels" name="labels" placeholder="bug, small" />
          </Form>
        </Section>
      )}
    </>
  );
}

export function ImportFile() {
  return (
    <Opens icon={Upload} label="Import" title="Import tickets">
      {(close) => <ImportForm close={close} />}
    </Opens>
  );
}

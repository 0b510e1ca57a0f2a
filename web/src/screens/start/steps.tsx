import { useState } from "react";
import { Link, useLocation } from "wouter";
import { Refusal } from "@/api/client";
import { graphql, type ResultOf } from "@/api/graphql";
import { change } from "@/api/writing";
import type { Project } from "@/lib/projects";
import { projectPath } from "@/lib/viewer";
import { ImportTickets, PrepareModel, startRun } from "@/screens/board/tickets";
import { AddProvider } from "@/screens/models/AddProvider";
import { BindModel } from "@/screens/models/Binding";
import { AddModel } from "@/screens/models/ModelFacts";
import { ModelPicker } from "@/screens/models/ModelPicker";
import { type Providers, SaveKey, SyncModels } from "@/screens/models/models";
import { FolderPicker } from "@/screens/repository/FolderPicker";
import { Action } from "@/ui/Button";
import { Form, Input, MoneyInput, Select, TextArea, type Values } from "@/ui/Form";

const CreateProject = graphql(`
  mutation CreateProject($name: String!, $repository: String!, $budgetUsd: Money!) {
    createProject(name: $name, repository: $repository, budgetUsd: $budgetUsd) { id name repository }
  }
`);

type Provider = ResultOf<typeof Providers>["providers"][number];

export function KeyStep({ providers, connected }: { providers: Provider[]; connected(name: string): void }) {
  /** Reading the provider's models also shows whether it takes the key. */
  async function connect(provider: string) {
    const [line] = (await change(SyncModels, { provider })).syncModels;
    return line?.failure?.reason;
  }

  async function submit(values: Values) {
    const provider = values.text("provider");
    await change(SaveKey, { provider, key: values.text("key") });
    const failure = await connect(provider);
    if (failure)
      throw new Refusal(`The key is saved, but the provider's models could not be read. ${failure}`);
    connected(provider);
  }

  const keyed = providers.filter(({ needsKey }) => needsKey);
  const addServer = <AddProvider added={(name) => connect(name).then(() => connected(name))} />;
  return (
    <Form action="Save key" submit={submit} others={addServer}>
      <div className="fields">
        <Select label="Provider" name="provider" choices={keyed.map(({ name }) => [name, name])} />
        <Input label="API key" name="key" type="password" required />
      </div>
      <small>It is stored sealed, is sent only to that provider, and is never shown again.</small>
    </Form>
  );
}

export function ModelStep({ provider, chosen }: { provider?: Provider; chosen(): void }) {
  const bind = (model: string) => change(BindModel, { level: "WORKSPACE", model }).then(chosen);
  const suggested = provider?.defaultModel && `${provider.name}/${provider.defaultModel}`;
  const takeSuggested = async (wanted: string) => bind((await change(PrepareModel, { wanted })).prepareModel);
  return (
    <>
      <p className="muted">Every agent uses it, until you give one another in a project's settings.</p>
      <div className="row wrap">
        {suggested && (
          <Action look="primary" run={() => takeSuggested(suggested)}>
            Use {suggested}
          </Action>
        )}
        <ModelPicker
          label="Choose from the catalog"
          title="Choose a model"
          ability="tools"
          provider={provider?.name}
          choose={bind}
        />
        <AddModel providers={provider ? [provider] : []} added={bind} />
      </div>
    </>
  );
}

export function ProjectStep({ created }: { created(project: Project): void }) {
  const [folder, setFolder] = useState("");
  async function submit(values: Values) {
    const repository = values.text("repository");
    const name = values.text("name") || /([^/:]+?)(\.git)?\/*$/.exec(repository)?.[1];
    if (!name) throw new Refusal("Give a repository, or a name for a project that starts from an idea.");
    const budgetUsd = values.text("budget");
    created((await change(CreateProject, { name, repository, budgetUsd })).createProject);
  }
  return (
    <Form action="Create project" submit={submit} others={<FolderPicker choose={setFolder} />}>
      <Input
        label="Repository"
        name="repository"
        value={folder}
        onChange={(event) => setFolder(event.target.value)}
        hint="A git URL, or a folder on the machine that runs Tallyworks. Leave it empty to start from an idea."
      />
      <div className="fields">
        <Input label="Project name" name="name" hint="The repository's, if this is empty." />
        <MoneyInput label="Budget" name="budget" hint="No call is made past it." defaultValue="20" required />
      </div>
    </Form>
  );
}

export function TicketStep({ projectId }: { projectId: string }) {
  const [, navigate] = useLocation();
  async function submit(values: Values) {
    const { importTickets } = await change(ImportTickets, { projectId, text: values.text("text") });
    const ticketIds = importTickets.tickets.map(({ id }) => id);
    navigate(await startRun({ projectId, ticketIds, budgetUsd: values.text("budget") }));
  }
  const skip = (
    <>
      <Link className="button plain" href={projectPath(projectId, "chats")}>
        Start from an idea
      </Link>
      <Link className="button quiet" href={projectPath(projectId, "board")}>
        Not now
      </Link>
    </>
  );
  return (
    <Form action="Start the run" submit={submit} others={skip}>
      <TextArea label="Ticket" name="text" placeholder="Fix the rounding in totals" required autoFocus />
      <div className="fields">
        <MoneyInput label="Spend at most" name="budget" defaultValue="2" required />
      </div>
    </Form>
  );
}

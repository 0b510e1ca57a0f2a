import { Plus } from "lucide-react";
import { graphql, type VariablesOf } from "@/api/graphql";
import { change } from "@/api/writing";
import { Asks } from "@/ui/Dialog";
import { Input, Select, type Values } from "@/ui/Form";
import { SaveKey } from "./models";

const SaveProvider = graphql(`
  mutation SaveProvider($name: String!, $dialect: Dialect!, $url: String!) {
    saveProvider(name: $name, dialect: $dialect, url: $url) { name }
  }
`);

export const DIALECTS = [
  ["OPENAI", "OpenAI chat completions"],
  ["RESPONSES", "OpenAI responses"],
  ["ANTHROPIC", "Anthropic messages"],
  ["OLLAMA", "Ollama"],
] as const;

export function AddProvider({ added }: { added?(provider: string): unknown }) {
  async function submit(values: Values) {
    const dialect = values.one<VariablesOf<typeof SaveProvider>["dialect"]>("dialect");
    const saved = await change(SaveProvider, { name: values.text("name"), url: values.text("url"), dialect });
    const provider = saved.saveProvider.name;
    if (values.text("key")) await change(SaveKey, { provider, key: values.text("key") });
    await added?.(provider);
  }
  return (
    <Asks icon={Plus} label="Add a server" title="Add a model server" action="Add server" submit={submit}>
      <div className="fields">
        <Input label="Name" name="name" placeholder="acme" required />
        <Select label="It speaks" name="dialect" choices={DIALECTS} />
      </div>
      <Input label="URL" name="url" type="url" hint="What that dialect's official SDK takes." required />
      <Input label="Key" name="key" type="password" hint="Leave it empty if the server needs none." />
    </Asks>
  );
}

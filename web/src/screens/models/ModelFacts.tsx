import { Plus } from "lucide-react";
import { Refusal } from "@/api/client";
import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { Asks } from "@/ui/Dialog";
import { Check, Input, MoneyInput, Select, type Values } from "@/ui/Form";
import type { Model } from "./models";

const AddModelMutation = graphql(`
  mutation AddModel($model: String!, $facts: FactsInput) { addModel(model: $model, facts: $facts) { id } }
`);

const RATES = [
  ["input", "Input"],
  ["output", "Output"],
  ["cacheRead", "Cache read"],
  ["cacheWrite", "Cache write"],
] as const;

export function PriceFields({ model }: { model?: Model }) {
  return (
    <fieldset className="stack tight">
      <legend className="muted">Prices are for a million tokens</legend>
      <div className="fields">
        {RATES.map(([name, label]) => (
          <MoneyInput key={name} label={label} name={name} defaultValue={model?.price?.rates[name] ?? ""} />
        ))}
      </div>
    </fieldset>
  );
}

export function priceOf(values: Values) {
  const [input, output, cacheRead, cacheWrite] = RATES.map(([name]) => values.optional(name));
  if (input && output) return { input, output, cacheRead, cacheWrite };
  if (input || output || cacheRead || cacheWrite)
    throw new Refusal("Give both an input and an output price.");
  return null;
}

interface AddModelProps {
  providers: readonly { name: string }[];
  added?(model: string): unknown;
}

export function AddModel({ providers, added }: AddModelProps) {
  async function submit(values: Values) {
    const { addModel } = await change(AddModelMutation, {
      model: `${values.text("provider")}/${values.text("name")}`,
      facts: {
        price: priceOf(values),
        contextTokens: values.number("context"),
        maxOutputTokens: values.number("maxOutput"),
        abilities: values.has("embedding") ? { embedding: true } : null,
      },
    });
    await added?.(addModel.id);
  }
  return (
    <Asks icon={Plus} label="Add a model" title="Add a model" action="Add and switch on" submit={submit}>
      <div className="fields">
        <Select label="Provider" name="provider" choices={providers.map(({ name }) => [name, name])} />
        <Input label="Name" name="name" hint="What the provider calls it." required />
      </div>
      <PriceFields />
      <div className="fields">
        <Input label="Context window" name="context" type="number" min={1} />
        <Input label="Output limit" name="maxOutput" type="number" min={1} />
      </div>
      <Check label="It is an embedding model" name="embedding" />
    </Asks>
  );
}

import { useState } from "react";
import { change, useAttempt } from "@/api/writing";
import { compact } from "@/lib/format";
import { useMay } from "@/lib/viewer";
import { Badge } from "@/ui/Badge";
import type { ButtonProps } from "@/ui/Button";
import { Opens } from "@/ui/Dialog";
import { Check } from "@/ui/Form";
import { Picker } from "@/ui/Picker";
import { Loaded, Problem } from "@/ui/States";
import { type Model, obstacle, priceText, SwitchModels, useModels } from "./models";

interface Choice {
  /** What the list is filtered to when it opens. */
  ability?: "tools" | "embedding";
  current?: string | null;
  /** Leaves out the models of every other. */
  provider?: string;
  choose(model: string): unknown;
}

const FILTERS = { tools: "Only models with tool calling", embedding: "Only embedding models" };

function Choices({ ability, provider, current, choose, close }: Choice & { close(): void }) {
  const models = useModels();
  const isOwner = useMay("OWNER", true);
  const [filtered, setFiltered] = useState(!!ability);
  const { busy, error, attempt } = useAttempt();
  const filter = ability ?? "tools";

  const reason = (model: Model) =>
    obstacle(model) ?? (model.active || isOwner ? undefined : "Switched off: an owner can switch it on");
  const rank = (model: Model) => (obstacle(model) ? 1 : 0) + (model.active ? 0 : 2);

  async function take({ id, active }: Model) {
    const work = async () => {
      if (!active) await change(SwitchModels, { models: [id], active: true });
      await choose(id);
    };
    if (!busy && (await attempt(work))) close();
  }

  const shown = (models.data ?? []).filter(
    (model) => (!filtered || model.abilities[filter]) && (!provider || model.provider === provider),
  );
  const picks = shown
    .toSorted((one, other) => rank(one) - rank(other))
    .map((model) => ({
      key: model.id,
      text: model.id,
      disabled: !!reason(model),
      choose: () => take(model),
      content: (
        <>
          <div className="grow">
            <div className="clip">{model.id}</div>
            <small>{reason(model) ?? (!model.active && "Off. Choosing it switches it on")}</small>
          </div>
          {model.id === current && <Badge tone="info">Current</Badge>}
          {model.contextTokens && <small className="off-phone">{compact(model.contextTokens)}</small>}
          <small>{priceText(model)}</small>
        </>
      ),
    }));

  return (
    <Picker label="Search models" picks={picks}>
      <div className="bar">
        <Check label={FILTERS[filter]} checked={filtered} onChange={() => setFiltered(!filtered)} />
        <Loaded from={models} what="the models">
          {(all) =>
            all.some(({ id }) => id === current) &&
            !shown.some(({ id }) => id === current) && (
              <small className="toned warn">This filter hides the current model, {current}.</small>
            )
          }
        </Loaded>
        {error && <Problem error={error} />}
      </div>
    </Picker>
  );
}

type ModelPickerProps = Choice & { label: string; title: string } & Pick<ButtonProps, "look" | "disabled">;

export function ModelPicker({ ability, provider, current, choose, ...button }: ModelPickerProps) {
  return (
    <Opens {...button} size="bare">
      {(close) => (
        <Choices ability={ability} provider={provider} current={current} choose={choose} close={close} />
      )}
    </Opens>
  );
}

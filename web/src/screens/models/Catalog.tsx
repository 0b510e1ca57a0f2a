import "./models.css";
import { Cpu, RefreshCw } from "lucide-react";
import { useState } from "react";
import type { ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { compact, matches, plural, words } from "@/lib/format";
import { useParameter } from "@/lib/useParameter";
import { Lacks, useMay } from "@/lib/viewer";
import { Badge } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Dialog } from "@/ui/Dialog";
import { Facts } from "@/ui/Page";
import { SavedSwitch } from "@/ui/Setting";
import { Empty, Loaded } from "@/ui/States";
import { Filter, Search } from "@/ui/Tabs";
import { VirtualList } from "@/ui/VirtualList";
import { ModelDetails } from "./ModelDetails";
import { AddModel } from "./ModelFacts";
import {
  ABILITIES,
  type Model,
  obstacle,
  Providers,
  priceText,
  SwitchModels,
  SyncModels,
  useModels,
} from "./models";

type SyncLine = ResultOf<typeof SyncModels>["syncModels"][number];

const SKIPS = {
  CANNOT_LIST: "Has no list of models",
  NO_KEY: "Has no key",
  NOT_USED: "Is not in use",
};

/** The providers that were read come first, and the others are named by what kept them out. */
function SyncReport({ lines }: { lines: SyncLine[] }) {
  const told = ({ failure, found, added, returned, madeUnavailable }: SyncLine) =>
    failure?.reason ??
    `${found} found: ${added} new, ${returned} returned, ${madeUnavailable} made unavailable.`;
  const read = lines.filter(({ skipped }) => !skipped || skipped === "FAILED");
  const named = (skip: string) =>
    lines.flatMap(({ skipped, provider }) => (skipped === skip ? provider : []));
  return (
    <Facts
      of={Object.fromEntries([
        ...read.map((line) => [line.provider, told(line)]),
        ...Object.entries(SKIPS).map(([skip, text]) => [text, named(skip).join(", ")]),
      ])}
    />
  );
}

function Row({ model, open }: { model: Model; open(): void }) {
  const reason = obstacle(model);
  return (
    <div className="line">
      <SavedSwitch
        aria-label={`Switch on ${model.id}`}
        disabled={!useMay("OWNER", true) || (!model.active && model.movingAlias)}
        value={model.active}
        save={(active) => change(SwitchModels, { models: [model.id], active })}
      />
      <button type="button" className="grow row wrap" data-row onClick={open}>
        <span className="clip">{model.id}</span>
        {reason && <small className="toned warn">{reason}</small>}
      </button>
      <span className="row off-phone">
        {model.uses.map((use) => (
          <Badge key={use} tone="info">
            {words(use)}
          </Badge>
        ))}
        {ABILITIES.map(([name, label]) => model.abilities[name] && <Badge key={name}>{label}</Badge>)}
      </span>
      <small className="model-context off-phone">{model.contextTokens && compact(model.contextTokens)}</small>
      <small className="model-price">{priceText(model)}</small>
    </div>
  );
}

export function Catalog() {
  const models = useModels();
  const isOwner = useMay("OWNER", true);
  const providers = useQuery(Providers, isOwner ? {} : null).data?.providers ?? [];
  const [search, setSearch] = useState("");
  const [filter, setFilter] = useParameter("show");
  const [opened, open] = useParameter("model");
  const [report, setReport] = useState<SyncLine[]>();

  const passes = (model: Model) =>
    !filter || (filter === "on" ? model.active : model.abilities[filter as keyof Model["abilities"]]);
  const shown = models.data?.filter((model) => passes(model) && matches(search, model.id, ...model.uses));
  const detailed = models.data?.find(({ id }) => id === opened);
  const sync = async () => setReport((await change(SyncModels, { provider: "" })).syncModels);

  return (
    <>
      <div className="bar">
        <Search label="Search models" value={search} set={setSearch} />
        <Filter
          label="Show"
          value={filter}
          set={setFilter}
          choices={[["", "All"], ["on", "Switched on"], ...ABILITIES]}
        />
        <small className="grow off-phone">
          {shown && plural(shown.length, "model")} · input / output prices for a million tokens
        </small>
        <Lacks least="OWNER" to="change the catalog" inWorkspace />
        <fieldset className="row" disabled={!isOwner}>
          <Action icon={RefreshCw} run={sync}>
            Sync
          </Action>
          <AddModel providers={providers} />
        </fieldset>
      </div>
      <Loaded
        from={{ ...models, data: shown }}
        what="the models"
        empty={
          models.data?.length ? (
            <Empty icon={Cpu} title="No model matches" />
          ) : (
            <Empty icon={Cpu} title="No models yet">
              Save a provider's key and sync, or add a model by name.
            </Empty>
          )
        }
      >
        {(rows) => (
          <VirtualList label="Models" className="rows" items={rows}>
            {(model) => <Row key={model.id} model={model} open={() => open(model.id)} />}
          </VirtualList>
        )}
      </Loaded>
      {detailed && <ModelDetails model={detailed} close={() => open("")} />}
      {report && (
        <Dialog title="Sync report" look="wide" close={() => setReport(undefined)}>
          <SyncReport lines={report} />
        </Dialog>
      )}
    </>
  );
}

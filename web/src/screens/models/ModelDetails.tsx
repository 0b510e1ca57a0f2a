import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { exactUsd, moment, words } from "@/lib/format";
import { Needs } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Asks, Dialog } from "@/ui/Dialog";
import { Facts, Section } from "@/ui/Page";
import { SwitchSetting } from "@/ui/Setting";
import { Empty, Loaded, Notice } from "@/ui/States";
import { Table } from "@/ui/Table";
import { PriceFields, priceOf } from "./ModelFacts";
import { ABILITIES, type Model, obstacle, priceText, ratesText } from "./models";

const PriceHistory = graphql(`
  query PriceHistory($model: String!, $after: String) {
    page: priceHistory(model: $model, first: 200, after: $after) {
      nodes { source changedAt oldPrice { rates { input output } } newPrice { rates { input output } } }
      pageInfo { endCursor }
    }
  }
`);

const UpdateModel = graphql(`
  mutation UpdateModel($model: String!, $facts: FactsInput, $clearPrice: Boolean! = false, $uses: [ModelUse!]) {
    updateModel(model: $model, facts: $facts, clearPrice: $clearPrice, uses: $uses) { id }
  }
`);

const USES = ["CODE", "DOCUMENTATION", "ANALYSIS", "IMAGE", "CONVERSATION"] as const;
const SOURCES = { TYPED: "Typed here", PROVIDER: "The provider's list", LIBRARY: "genai-prices" };

function History({ model }: { model: string }) {
  return (
    <Loaded
      from={useList(PriceHistory, { model })}
      what="the history"
      empty={<Empty title="It has never had a price" />}
    >
      {(changes) => (
        <Table
          label="Price history"
          rows={changes.toReversed()}
          columns={[
            { name: "When", cell: (each) => moment(each.changedAt) },
            { name: "Source", cell: (each) => SOURCES[each.source], offPhone: true },
            { name: "From", cell: (each) => ratesText(each.oldPrice), look: "number" },
            { name: "To", cell: (each) => ratesText(each.newPrice), look: "number" },
          ]}
        />
      )}
    </Loaded>
  );
}

export function ModelDetails({ model, close }: { model: Model; close(): void }) {
  const rates = model.price?.rates;
  const reason = obstacle(model);
  return (
    <Dialog title={model.id} look="side" close={close}>
      {reason && <Notice tone="warn">{reason}.</Notice>}
      <Facts
        of={{
          "Input / output": priceText(model) + (model.price?.tiers.length ? ", with other tiers" : ""),
          "Cache read": rates?.cacheRead && exactUsd(rates.cacheRead),
          "Cache write": rates?.cacheWrite && exactUsd(rates.cacheWrite),
          "Price from": model.priceSource && SOURCES[model.priceSource],
          "Context window": model.contextTokens?.toLocaleString("en-US") ?? "Not known",
          "Output limit": model.maxOutputTokens?.toLocaleString("en-US") ?? "Not known",
        }}
      />
      <Needs least="OWNER" to="change a model" inWorkspace>
        <div className="row">
          <Asks
            label="Type a price"
            title="Type a price"
            action="Save"
            submit={(values) => change(UpdateModel, { model: model.id, facts: { price: priceOf(values) } })}
          >
            <p className="muted">It holds in this workspace, and a sync never overwrites it.</p>
            <PriceFields model={model} />
          </Asks>
          {model.priceSource === "TYPED" && (
            <Action run={() => change(UpdateModel, { model: model.id, clearPrice: true })}>
              Use the catalog's price
            </Action>
          )}
        </div>
        <div className="columns model-switches">
          <Section title="Declared abilities">
            <div className="card divided">
              {ABILITIES.map(([name, label]) => (
                <SwitchSetting
                  key={name}
                  label={label}
                  value={model.abilities[name]}
                  save={(has) =>
                    change(UpdateModel, { model: model.id, facts: { abilities: { [name]: has } } })
                  }
                />
              ))}
            </div>
          </Section>
          <Section title="Good for">
            <div className="card divided">
              {USES.map((use) => (
                <SwitchSetting
                  key={use}
                  label={words(use)}
                  value={model.uses.includes(use)}
                  save={(has) =>
                    change(UpdateModel, {
                      model: model.id,
                      uses: USES.filter((each) => (each === use ? has : model.uses.includes(each))),
                    })
                  }
                />
              ))}
            </div>
          </Section>
        </div>
      </Needs>
      <Section title="Price history">
        <History model={model.id} />
      </Section>
    </Dialog>
  );
}

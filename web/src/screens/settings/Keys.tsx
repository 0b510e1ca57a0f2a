import { Plus } from "lucide-react";
import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { words } from "@/lib/format";
import { Lacks, Needs, useMay } from "@/lib/viewer";
import { AddProvider, DIALECTS } from "@/screens/models/AddProvider";
import { Binding } from "@/screens/models/Binding";
import { Providers, SaveKey } from "@/screens/models/models";
import { Action } from "@/ui/Button";
import { Asks, Confirms } from "@/ui/Dialog";
import { Input, Select, type Values } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SettingRow } from "@/ui/Setting";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";
import { Time } from "@/ui/Time";
import { toast } from "@/ui/Toasts";

const TestKey = graphql(`mutation TestKey($provider: String!) { testKey(provider: $provider) }`);
const DeleteKey = graphql(`mutation DeleteKey($provider: String!) { deleteKey(provider: $provider) }`);
const RemoveProvider = graphql(`mutation RemoveProvider($name: String!) { removeProvider(name: $name) }`);

type Found = ResultOf<typeof Providers>;

const saveKey = (values: Values) =>
  change(SaveKey, { provider: values.text("provider"), key: values.text("key") });

function OwnKeys({ providers, keys }: Found) {
  const maySave = useMay("DEVELOPER");
  const add = (
    <fieldset className="row wrap" disabled={!maySave}>
      <Asks
        icon={Plus}
        label="Git token"
        title="Save a git host's token"
        action="Save token"
        submit={saveKey}
      >
        <Input label="Host" name="provider" type="url" defaultValue="https://github.com" required />
        <Input label="Token" name="key" type="password" required />
      </Asks>
      <Asks icon={Plus} label="Model key" title="Save a provider's key" action="Save key" submit={saveKey}>
        <Select label="Provider" name="provider" choices={providers.map(({ name }) => [name, name])} />
        <Input
          label="API key"
          name="key"
          type="password"
          hint="It replaces any other of yours there."
          required
        />
      </Asks>
    </fieldset>
  );
  return (
    <Section title="Your keys" about="They are sealed, and never shown again." actions={add}>
      {keys.length ? (
        <Table
          label="Your keys"
          rows={keys}
          keyOf={({ id }) => id}
          columns={[
            { name: "For", cell: ({ provider }) => provider },
            { name: "Sent only to", offPhone: true, cell: ({ url }) => url },
            { name: "Saved", cell: ({ savedAt }) => <Time of={savedAt} /> },
            {
              name: "Actions",
              look: "actions",
              cell: ({ provider }) => (
                <>
                  <Action
                    look="quiet"
                    disabled={!maySave}
                    run={() => change(TestKey, { provider }).then(() => toast(`${provider} takes the key.`))}
                  >
                    Test
                  </Action>
                  <Confirms
                    label="Delete"
                    title="Delete the key?"
                    submit={() => change(DeleteKey, { provider })}
                  >
                    Calls to {provider} that it pays for will fail until you save another.
                  </Confirms>
                </>
              ),
            },
          ]}
        />
      ) : (
        <Empty title="You have saved no key" />
      )}
      <Lacks least="DEVELOPER" to="save a key" inWorkspace />
    </Section>
  );
}

function ProviderList({ providers }: Found) {
  return (
    <Needs least="OWNER" to="change the providers" inWorkspace>
      <Section title="Providers" actions={<AddProvider />}>
        <Table
          label="Providers"
          rows={providers.toSorted((one, other) => Number(one.builtIn) - Number(other.builtIn))}
          keyOf={({ name }) => name}
          columns={[
            { name: "Name", cell: ({ name }) => name },
            {
              name: "Dialect",
              cell: ({ dialect }) => DIALECTS.find(([each]) => each === dialect)?.[1] ?? words(dialect),
            },
            { name: "URL", offPhone: true, cell: ({ url }) => <span className="muted">{url}</span> },
            {
              name: "Actions",
              look: "actions",
              cell: ({ name, builtIn }) =>
                !builtIn && (
                  <Confirms
                    label="Remove"
                    title={`Remove ${name}?`}
                    submit={() => change(RemoveProvider, { name })}
                  >
                    Everyone's keys for it are deleted too.
                  </Confirms>
                ),
            },
          ]}
        />
      </Section>
    </Needs>
  );
}

export function Keys() {
  const isMember = useMay("VIEWER");
  const found = useQuery(Providers, isMember ? {} : null);
  if (!isMember) return <Lacks least="VIEWER" to="see its providers" inWorkspace />;
  return (
    <Loaded from={found} what="the providers">
      {(data) => (
        <>
          <OwnKeys {...data} />
          <Section title="Default models">
            <Needs least="OWNER" to="choose them" inWorkspace>
              <div className="card divided">
                <SettingRow label="The workspace's model" hint="For every agent that is given no other.">
                  <Binding level="WORKSPACE" of="the workspace" />
                </SettingRow>
                <SettingRow
                  label="Embedding model"
                  hint="Searches by meaning, and finds rules and stories that say the same."
                >
                  <Binding level="EMBEDDING" of="embeddings" />
                </SettingRow>
              </div>
            </Needs>
          </Section>
          <ProviderList {...data} />
        </>
      )}
    </Loaded>
  );
}

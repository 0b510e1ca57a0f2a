import { Plus } from "lucide-react";
import { Refusal } from "@/api/client";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { words } from "@/lib/format";
import { Lacks, useMay, useProject } from "@/lib/viewer";
import { Status } from "@/ui/Badge";
import { Confirms, Opens } from "@/ui/Dialog";
import { Check, Input, type Values } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SecretForm } from "@/ui/Secret";
import { Empty, Loaded } from "@/ui/States";

const WebhookList = graphql(`
  query Webhooks($projectId: ID!, $after: String) {
    page: webhooks(projectId: $projectId, after: $after) {
      nodes { id url events lastDelivery { state error } }
      pageInfo { endCursor }
    }
  }
`);
const CreateWebhook = graphql(`
  mutation CreateWebhook($projectId: ID!, $url: String!, $events: [WebhookEvent!]) {
    createWebhook(projectId: $projectId, url: $url, events: $events) { secret }
  }
`);
const DeleteWebhook = graphql(`
  mutation DeleteWebhook($projectId: ID!, $id: ID!) { deleteWebhook(projectId: $projectId, id: $id) }
`);

const EVENTS = ["DECISION_NEEDED", "BUDGET_THRESHOLD_REACHED", "PULL_REQUEST_READY", "RUN_FINISHED"] as const;

export function Webhooks() {
  const { projectId } = useProject();
  const mayManage = useMay("MAINTAINER");
  const webhooks = useList(WebhookList, mayManage ? { projectId } : null);
  if (!mayManage) return <Lacks least="MAINTAINER" to="see the webhooks" />;

  async function make(values: Values) {
    const events = values.many<(typeof EVENTS)[number]>("events");
    if (!events.length) throw new Refusal("Choose at least one event.");
    return (await change(CreateWebhook, { projectId, url: values.text("url"), events })).createWebhook.secret;
  }

  const add = (
    <Opens icon={Plus} label="New webhook" title="New webhook">
      {(close) => (
        <SecretForm
          action="Add webhook"
          make={make}
          advice="Its requests are signed with this secret."
          close={close}
        >
          <Input label="URL" name="url" type="url" required />
          <fieldset>
            <legend>Tell it of</legend>
            {EVENTS.map((event) => (
              <Check key={event} label={words(event)} name="events" value={event} defaultChecked />
            ))}
          </fieldset>
        </SecretForm>
      )}
    </Opens>
  );
  return (
    <Section title="Webhooks" about="A signed request when something needs a person." actions={add}>
      <Loaded from={webhooks} what="the webhooks" empty={<Empty title="No webhooks yet" />}>
        {(rows) => (
          <div className="card divided">
            {rows.map(({ id, url, events, lastDelivery }) => (
              <div key={id} className="line">
                <div className="grow">
                  <div className="clip">{url}</div>
                  <small>{events.map(words).join(", ")}</small>
                  <p className="toned bad">{lastDelivery?.error}</p>
                </div>
                {lastDelivery && <Status of={lastDelivery.state} />}
                <Confirms
                  label="Delete"
                  title="Delete the webhook?"
                  submit={() => change(DeleteWebhook, { projectId, id })}
                >
                  Deliveries that are still on their way to {url} are dropped.
                </Confirms>
              </div>
            ))}
          </div>
        )}
      </Loaded>
    </Section>
  );
}

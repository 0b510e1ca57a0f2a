"""URLs that are told what happens in a project."""

from typing import Annotated, Any, Literal, get_args

import typer

from tallyworks.cli import output
from tallyworks.cli.options import ProjectHere, ask_here, enum, group, list_here
from tallyworks.cli.output import Json

app = typer.Typer()
webhook = group(app, "webhook", "Tell other systems what happens in a project.")
Event = Literal["decision_needed", "budget_threshold_reached", "pull_request_ready", "run_finished"]


@webhook.command()
def add(
    url: str,
    event: Annotated[list[Event] | None, typer.Option(help="Repeat it for more. The default is all.")] = None,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Add a webhook, and print the secret that signs its requests."""
    query = """mutation($project: ID!, $url: String!, $events: [WebhookEvent!]) {
        createWebhook(projectId: $project, url: $url, events: $events) { secret webhook { id } }
    }"""
    events = [enum(each) for each in event] if event else None
    made = ask_here(project, query, url=url, events=events)
    webhook_id, secret = made["webhook"]["id"], made["secret"]
    output.note(f"Added the webhook {webhook_id}. Its secret is shown only now.")
    output.result(as_json, {"id": webhook_id, "secret": secret}, secret)


def _standing(delivery: Any) -> str:
    if not delivery:
        return "none"
    return f"{output.minute(delivery['event_at'])} {delivery['state']}. {delivery['error'] or ''}"


@webhook.command("list")
def show(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's webhooks, each with the state of its last delivery."""
    query = """query($project: ID!, $after: String) { webhooks(projectId: $project, after: $after) {
        nodes { id url events last_delivery: lastDelivery {
            id event event_at: eventAt state attempts http_status: httpStatus error
            next_attempt_at: nextAttemptAt
        } }
        pageInfo { endCursor }
    } }"""
    found = list_here(project, query)
    for each in found:
        each["events"] = [name.lower() for name in each["events"]]
        if delivery := each["last_delivery"]:
            delivery.update(event=delivery["event"].lower(), state=delivery["state"].lower())
    rows = (
        (
            each["id"],
            each["url"],
            "all" if len(each["events"]) == len(get_args(Event)) else ",".join(each["events"]),
            _standing(each["last_delivery"]),
        )
        for each in found
    )
    output.listing(as_json, "webhooks", found, ["Id", "URL", "Events", "Last delivery (UTC)"], rows)


@webhook.command()
def remove(
    webhook_id: Annotated[str, typer.Argument(metavar="ID", help="From `webhook list`.")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Remove a webhook. What has not been delivered to it is dropped."""
    query = "mutation($project: ID!, $id: ID!) { deleteWebhook(projectId: $project, id: $id) }"
    ask_here(project, query, id=webhook_id)
    output.result(as_json, {"id": webhook_id}, "Removed the webhook.")

"""URLs that are told what happens in a project."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, project_here
from tallyworks.cli.output import Json

webhook = typer.Typer(help="Tell other systems what happens in a project.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(webhook, name="webhook")


class Event(StrEnum):
    DECISION_NEEDED = "decision_needed"
    BUDGET_THRESHOLD_REACHED = "budget_threshold_reached"
    PULL_REQUEST_READY = "pull_request_ready"
    RUN_FINISHED = "run_finished"


@webhook.command()
def add(
    url: str,
    event: Annotated[list[Event] | None, typer.Option(help="Repeat it for more. The default is all.")] = None,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Add a webhook, and print the secret that signs its requests."""
    client = connect()
    query = """mutation($project: ID!, $url: String!, $events: [WebhookEvent!]) {
        createWebhook(projectId: $project, url: $url, events: $events) { secret webhook { id } }
    }"""
    events = [each.name for each in event] if event else None
    made = client.ask(query, project=project_here(client, project), url=url, events=events)
    webhook_id, secret = made["webhook"]["id"], made["secret"]
    output.note(f"Added the webhook {webhook_id}. Its secret is shown only now.")
    output.result(as_json, {"id": webhook_id, "secret": secret}, secret)


def _standing(delivery: Any) -> str:
    if not delivery:
        return "none"
    return f"{delivery['event_at'][:19]}Z {delivery['state']}. {delivery['error'] or ''}"


@webhook.command("list")
def show(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's webhooks, each with the state of its last delivery."""
    client = connect()
    query = """query($project: ID!, $after: String) { webhooks(projectId: $project, after: $after) {
        nodes { id url events last_delivery: lastDelivery {
            id event event_at: eventAt state attempts http_status: httpStatus error
            next_attempt_at: nextAttemptAt
        } }
        pageInfo { endCursor }
    } }"""
    found = list(client.nodes(query, project=project_here(client, project)))
    for each in found:
        each["events"] = [name.lower() for name in each["events"]]
        if delivery := each["last_delivery"]:
            delivery.update(event=delivery["event"].lower(), state=delivery["state"].lower())
    rows = (
        (
            each["id"],
            each["url"],
            "all" if len(each["events"]) == len(Event) else ",".join(each["events"]),
            _standing(each["last_delivery"]),
        )
        for each in found
    )
    output.result(as_json, found, output.table(("ID", "URL", "EVENTS", "LAST DELIVERY"), rows))


@webhook.command()
def remove(
    webhook_id: Annotated[str, typer.Argument(metavar="ID")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Remove a webhook. What has not been delivered to it is dropped."""
    client = connect()
    query = "mutation($project: ID!, $id: ID!) { deleteWebhook(projectId: $project, id: $id) }"
    client.ask(query, project=project_here(client, project), id=webhook_id)
    output.result(as_json, {"id": webhook_id}, "Removed the webhook.")

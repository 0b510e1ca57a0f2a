"""A project's outgoing webhooks."""

from typing import Annotated, Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.gateway.access import MAINTAINER, OWNER, InProject
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectId
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.webhooks import deliveries, endpoints
from tallyworks.v1 import webhooks_pb2 as pb

WebhookEvent: Any = enum(pb.WebhookEvent, "What a webhook can be told of.")
DeliveryState: Any = enum(pb.DeliveryState, "Where a delivery stands. A failed one is given up.")


@strawberry.type(description="One event on its way to one webhook.")
class Delivery:
    id: strawberry.ID = about("What the receiver gets as `webhook-id`.")
    event: WebhookEvent = about("What it tells of.")
    event_at: Timestamp = about("When that happened.")
    state: DeliveryState = about("Whether it has arrived.")
    attempts: int = about("How many have begun.")
    http_status: int | None = about("The receiver's answer to the last attempt, if it gave one.")
    error: str | None = about("Why the last attempt failed, if it did.")
    next_attempt_at: Timestamp | None = about("When a pending delivery is tried next.")


@strawberry.type(description="A URL that gets a signed request when something happens in a project.")
class Webhook:
    id: strawberry.ID = about("For `deleteWebhook`.")
    url: str = about("Where the requests go. The path is not shown, as it may be a secret.")
    events: list[WebhookEvent] = about("What it is told of.")
    created_at: Timestamp = about("It is told of nothing that happened before this.")
    last_delivery: Delivery | None = about("That of its newest event within 7 days.")


@strawberry.type(description="A webhook that has just been made.")
class NewWebhook:
    webhook: Webhook = about("The webhook itself.")
    secret: str = about("What its requests are signed with. It is shown only here.")


def _shown(webhook: pb.Webhook, last_delivery: Any = None) -> Webhook:
    return Webhook(
        id=strawberry.ID(webhook.id),
        url=webhook.short_url,
        events=list(webhook.events),
        created_at=webhook.created_at,
        last_delivery=last_delivery,
    )


@query(Connection[Webhook], InProject(MAINTAINER))
async def webhooks(gateway: Gateway, page: Paging, project_id: ProjectId) -> Connection[Webhook]:
    """A project's webhooks, oldest first."""
    db, table = gateway.db, endpoints.webhooks
    found, next_cursor = await table.page(db, page, table.c.project_id == project_id)
    latest = await deliveries.latest(db, [webhook.id for webhook in found])
    return connection([_shown(webhook, latest.get(webhook.id)) for webhook in found], next_cursor)


@mutation(NewWebhook, InProject(MAINTAINER))
async def create_webhook(
    context: Context,
    project_id: ProjectId,
    url: Annotated[str, argument("An http or https URL.")],
    events: Annotated[list[WebhookEvent] | None, argument("What to tell it of. The default is all.")] = None,
) -> NewWebhook:
    """Adds a webhook, of which a project has at most 20."""
    webhook = pb.Webhook(
        project_id=project_id,
        events=sorted(set(WebhookEvent if events is None else events)),
        made_by_owner=context.person.role_in("") >= OWNER,
    )
    url = endpoints.parse_url(url)
    await context.check_address(url)
    secret = await endpoints.create(context.gateway.db, context.gateway.vault, webhook, url)
    return NewWebhook(webhook=_shown(webhook), secret=secret)


@mutation(bool, InProject(MAINTAINER))
async def delete_webhook(
    gateway: Gateway, project_id: ProjectId, id: Annotated[strawberry.ID, argument("The webhook.")]
) -> bool:
    """Deletes a webhook, and the deliveries that are still on their way to it."""
    await endpoints.delete(gateway.db, project_id, id)
    return True

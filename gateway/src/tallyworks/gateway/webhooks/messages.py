"""What a receiver gets, in the form of Standard Webhooks. It never holds an amount of money."""

import base64
import hmac
import secrets
from datetime import datetime

import orjson

from tallyworks.core.names import enum_names
from tallyworks.gateway.spend import notices
from tallyworks.v1 import webhooks_pb2 as pb
from tallyworks.v1.announcements_pb2 import MilestoneReached, TicketBrief
from tallyworks.v1.metering_pb2 import BudgetThresholdReached

Source = MilestoneReached | BudgetThresholdReached

SECRET_PREFIX = "whsec_"
_TYPES = enum_names(pb.WebhookEvent.DESCRIPTOR)


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def headers(secret: str, delivery: pb.Delivery, sent_at_s: int) -> dict[str, str]:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{delivery.id}.{sent_at_s}.".encode() + delivery.payload, "sha256")
    return {
        "Content-Type": "application/json",
        "User-Agent": "Tallyworks",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(sent_at_s),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def compose(source: Source, at: datetime) -> tuple[pb.WebhookEvent.ValueType, bytes]:
    """The kind of event, and the request's body."""
    event, data = _budget(source) if isinstance(source, BudgetThresholdReached) else _milestone(source)
    body = {"type": _TYPES[event], "timestamp": at, "data": {"project_id": source.project_id} | data}
    return event, orjson.dumps(body, option=orjson.OPT_UTC_Z)


def _budget(notice: BudgetThresholdReached) -> tuple[pb.WebhookEvent.ValueType, dict[str, object]]:
    run_id, ticket_id = notices.place(notice)
    return pb.WEBHOOK_EVENT_BUDGET_THRESHOLD_REACHED, {
        "run_id": run_id or None,
        "ticket_id": ticket_id or None,
        "percent": notice.percent,
        "text": notices.sentence(notice),
    }


def _milestone(reached: MilestoneReached) -> tuple[pb.WebhookEvent.ValueType, dict[str, object]]:
    run: dict[str, object] = {"run_id": reached.session_id}
    if reached.HasField("decision_needed"):
        return pb.WEBHOOK_EVENT_DECISION_NEEDED, run | _ticket(reached.decision_needed)
    if reached.HasField("pull_request_ready"):
        return pb.WEBHOOK_EVENT_PULL_REQUEST_READY, run | _ticket(reached.pull_request_ready)
    outcomes = ("ready", "merged", "blocked", "not_started")
    tickets = {outcome: getattr(reached.run_finished, outcome) for outcome in outcomes}
    return pb.WEBHOOK_EVENT_RUN_FINISHED, run | {"tickets": tickets}


def _ticket(brief: TicketBrief) -> dict[str, object]:
    return {
        "ticket_id": brief.ticket_id,
        "title": brief.title,
        "text": brief.reason,
        "branch": brief.branch or None,
        "commit": brief.commit or None,
    }

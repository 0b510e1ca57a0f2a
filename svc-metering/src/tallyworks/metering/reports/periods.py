"""The days that a report covers."""

from datetime import date

from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID
from tallyworks.v1.reports_pb2 import Period


def days_of(period: Period) -> tuple[date, date]:
    """The first and the last."""
    try:
        since = date.fromisoformat(period.since) if period.since else date.min
        until = date.fromisoformat(period.until) if period.until else date.max
    except ValueError:
        raise Refusal(ERROR_CODE_INVALID, "Write a day like 2026-07-31.") from None
    if until < since:
        raise Refusal(ERROR_CODE_INVALID, f"The period ends on {until}, before it begins on {since}.")
    return since, until

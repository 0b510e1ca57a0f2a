"""Whose fault a refusal is, and when a passing one is tried again."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tallyworks.core.errors import Refusal
from tallyworks.execution.jobs import Outage, Rest
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb

# These would stop every other ticket of the run too.
SET_UP = frozenset(
    {
        common.ERROR_CODE_NO_MODEL,
        common.ERROR_CODE_UNKNOWN_MODEL,
        common.ERROR_CODE_MODEL_NOT_ACTIVE,
        common.ERROR_CODE_MODEL_UNAVAILABLE,
        common.ERROR_CODE_NO_KEY,
        common.ERROR_CODE_KEY_REJECTED,
        common.ERROR_CODE_NO_PRICE,
        common.ERROR_CODE_PROVIDER_CREDIT,
        common.ERROR_CODE_NO_SANDBOX,
    }
)
_ORIGINS = {
    common.ERROR_CODE_BUDGET: common.ORIGIN_POLICY,
    common.ERROR_CODE_FORBIDDEN: common.ORIGIN_POLICY,
    common.ERROR_CODE_CANCELLED: common.ORIGIN_POLICY,
    common.ERROR_CODE_REPOSITORY: common.ORIGIN_INFRA,
}


def failure_of(refusal: Refusal) -> common.Failure:
    infra = refusal.passing or refusal.code in SET_UP or isinstance(refusal, Outage)
    origin = common.ORIGIN_INFRA if infra else _ORIGINS.get(refusal.code, common.ORIGIN_CODE)
    return common.Failure(origin=origin, reason=refusal.message, code=refusal.code)


def is_passing(refusal: Refusal) -> bool:
    """The platform's own hiccup, after which the step is run again. Any other goes back to the model."""
    return refusal.passing and not isinstance(refusal, Outage)


class Retries:
    """The part of a fold that counts outages in a row."""

    def __init__(self, delays_s: Sequence[float] = ()) -> None:
        self._delays_s = delays_s
        self.reset()

    def reset(self) -> None:
        self._count = 0
        self._until: datetime | None = None

    def apply(self, body: object) -> None:
        match body:
            case pb.RetryScheduled(until=until) if body.HasField("until"):
                self._count += 1
                self._until = until.ToDatetime(UTC)
            case pb.MessagePosted() | pb.MessageCancelled() | pb.TicketReport() | pb.RetryScheduled():
                pass
            case _:
                self.reset()

    def wait(self) -> None:
        if self._until and self._until > datetime.now(UTC):
            raise Rest(self._until)

    def again(self, refusal: Refusal) -> pb.RetryScheduled | None:
        if not isinstance(refusal, Outage) or self._count >= len(self._delays_s):
            return None
        retry = pb.RetryScheduled(reason=refusal.message)
        retry.until.FromDatetime(datetime.now(UTC) + timedelta(seconds=self._delays_s[self._count]))
        return retry

    def after(self, refusal: Refusal) -> pb.RetryScheduled | pb.Failed:
        """What to record about a step that raised."""
        return self.again(refusal) or pb.Failed(failure=failure_of(refusal), halts_run=refusal.code in SET_UP)

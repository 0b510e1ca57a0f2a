"""The one exception that crosses service boundaries."""

from tallyworks.v1.common_pb2 import (
    ERROR_CODE_CONFLICT,
    ERROR_CODE_FORBIDDEN,
    ERROR_CODE_INVALID,
    ERROR_CODE_NO_RUNNER,
    ERROR_CODE_NOT_FOUND,
    ERROR_CODE_RATE_LIMITED,
    ERROR_CODE_TIMEOUT,
    ERROR_CODE_TOO_LARGE,
    ERROR_CODE_UNAVAILABLE,
    Error,
    ErrorCode,
)

PASSING = frozenset(
    {ERROR_CODE_UNAVAILABLE, ERROR_CODE_TIMEOUT, ERROR_CODE_RATE_LIMITED, ERROR_CODE_NO_RUNNER}
)


class Refusal(Exception):
    """A failure with a stable code and a sentence that a user may see."""

    def __init__(self, code: ErrorCode.ValueType, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    @classmethod
    def of(cls, error: Error) -> "Refusal":
        return cls(error.code, error.message)

    @property
    def error(self) -> Error:
        return Error(code=self.code, message=self.message)

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later."""
        return self.code in PASSING


def not_found(what: str) -> Refusal:
    return Refusal(ERROR_CODE_NOT_FOUND, f"There is no such {what}. Check its name or id.")


def conflict(message: str) -> Refusal:
    return Refusal(ERROR_CODE_CONFLICT, message)


def invalid(message: str) -> Refusal:
    return Refusal(ERROR_CODE_INVALID, message)


def forbidden(message: str) -> Refusal:
    return Refusal(ERROR_CODE_FORBIDDEN, message)


def too_large(message: str) -> Refusal:
    return Refusal(ERROR_CODE_TOO_LARGE, message)

"""Errors that are part of an answer."""

from typing import Any

import strawberry

from tallyworks.gateway.api.fields import about, enum
from tallyworks.v1 import common_pb2 as common

ErrorCode: Any = enum(common.ErrorCode, "The stable code of a refusal or a failure.")
Origin: Any = enum(common.Origin, "Whose fault a failure is.")


@strawberry.type(description="Why something is refused.")
class Error:
    code: ErrorCode = about("For programs. It does not change with the wording.")
    message: str = about("For people: what to do about it.")


@strawberry.type(description="Why something failed.")
class Failure:
    origin: Origin = about("Whose fault it is.")
    reason: str = about("What happened, in words.")
    code: ErrorCode | None = about("Null when no code fits.")

"""Errors that are part of an answer."""

from typing import Any

import strawberry

from tallyworks.gateway.api.fields import enum, optional
from tallyworks.v1 import common_pb2 as common

ErrorCode: Any = enum(common.ErrorCode.DESCRIPTOR, "The stable code of a refusal or a failure.")
Origin: Any = enum(common.Origin.DESCRIPTOR, "Whose fault a failure is.")


@strawberry.type(description="Why something is refused.")
class Error:
    code: ErrorCode
    message: str


@strawberry.type(description="Why something failed.")
class Failure:
    origin: Origin
    reason: str
    code = optional("code", ErrorCode, "Null when no code fits.")

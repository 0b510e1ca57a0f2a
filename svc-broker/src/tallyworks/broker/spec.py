"""A project's decision about its sandboxes, checked and completed."""

import protovalidate

from tallyworks.core.errors import Refusal
from tallyworks.v1.backlog_pb2 import NETWORK_NONE, SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID

DEFAULTS = SandboxSpec(network=NETWORK_NONE, cpus=2, memory_mib=4096, processes=512)


def effective(decision: SandboxSpec) -> SandboxSpec:
    """The ceilings are the limits on the message's fields. More is refused, never clamped."""
    for violation in protovalidate.collect_violations(decision, fail_fast=True):
        assert violation.proto.field
        field = violation.proto.field.elements[-1].field_name
        message = f"The project's sandbox setting {field} is refused: {violation.proto.message}."
        raise Refusal(ERROR_CODE_INVALID, message)
    spec = SandboxSpec()
    spec.MergeFrom(DEFAULTS)
    spec.MergeFrom(decision)
    return spec

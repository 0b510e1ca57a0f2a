"""Starts a sandbox and prints, as JSON, what works on this machine: `python -m tallyworks.broker.doctor`."""

import asyncio
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from tallyworks.broker.backend import Check, Job, LocalBackend, StillPulling
from tallyworks.broker.choice import choose
from tallyworks.broker.spec import effective
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, NETWORK_NONE, Network, SandboxSpec

# A gate shares no cache, so nothing of it is left.
TRIAL = pb.SandboxRecord(id="trial", project_id="trial", sandbox=pb.SandboxRef(kind=pb.SANDBOX_KIND_GATE))


async def problem_with(backend: LocalBackend, network: Network.ValueType) -> str:
    said = Excerpt(400, 0)
    try:
        try:
            await backend.start(TRIAL, effective(SandboxSpec(network=network)))
            result = await backend.run(TRIAL.id, Job(pb.Command(script="git --version"), 20, said.write))
        finally:
            await backend.remove(TRIAL.id)
    except StillPulling:
        return await problem_with(backend, network)
    except Refusal as refusal:
        return refusal.message
    if result.ending == pb.ENDING_EXITED and result.exit_code == 0:
        return ""
    return f"A sandbox needs bash and git. Install them. {said.parts()[0].decode(errors='replace')}"


async def examine(folder: Path) -> list[Check]:
    backend = choose(folder, new_id())
    try:
        if problem := await problem_with(backend, NETWORK_NONE):
            return [Check("sandbox", False, problem)]
        checks = {check.name: check for check in await backend.checks()}
        if problem := await problem_with(backend, NETWORK_EGRESS):
            checks["egress"] = Check("egress", False, problem)
        return list(checks.values())
    finally:
        await backend.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tallyworks-doctor-") as scratch:
        found = asyncio.run(examine(Path(scratch)))
    print(json.dumps([asdict(check) | {"required": check.name == "sandbox"} for check in found], indent=2))

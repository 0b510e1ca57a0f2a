"""Starts a sandbox and prints, as JSON, what works on this machine: `python -m tallyworks.broker.doctor`."""

import asyncio
import json
import tempfile
from pathlib import Path

from tallyworks.broker.backend import Job
from tallyworks.broker.bubblewrap.backend import Bubblewrap
from tallyworks.broker.bubblewrap.limits import Limits, counts_processes_per_sandbox
from tallyworks.broker.spec import effective
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, NETWORK_NONE, Network, SandboxSpec

Check = dict[str, str | bool]

CGROUP_REMEDY = "For a firm limit, start Tallyworks with `systemd-run --user --scope` (cgroup v2)."


def check(name: str, ok: bool, detail: str, *, required: bool = False) -> Check:
    return {"name": name, "ok": ok, "required": required, "detail": detail}


async def problem_with(backend: Bubblewrap, network: Network.ValueType) -> str:
    sandbox = pb.SandboxRecord(id="trial", project_id="trial")
    said = Excerpt(400, 0)
    try:
        await backend.start(sandbox, effective(SandboxSpec(network=network)))
        result = await backend.run(sandbox.id, Job(pb.Command(script="git --version"), 20, said.write))
    except Refusal as refusal:
        return refusal.message
    finally:
        await backend.remove(sandbox.id)
    if result.ending == pb.ENDING_EXITED and result.exit_code == 0:
        return ""
    return f"A sandbox needs bash and git. Install them. {said.parts()[0].decode(errors='replace')}"


def limit_checks(limits: Limits) -> list[Check]:
    without_cgroup = {
        "cpu": ("CPU", False, "Only by CPU affinity, which a command can undo."),
        "memory": ("memory", False, "Only for each process, not for a sandbox as a whole."),
        "pids": ("process", True, "by RLIMIT_NPROC")
        if counts_processes_per_sandbox()
        else ("process", False, "Not enforced."),
    }
    checks = []
    for controller, (title, ok, detail) in without_cgroup.items():
        if parent := limits.parents.get(controller):
            ok, detail = True, f"by cgroup v{parent.version}"
        checks.append(check(f"{title} limit", ok, detail if ok else f"{detail} {CGROUP_REMEDY}"))
    return checks


async def examine(folder: Path) -> list[Check]:
    backend = Bubblewrap(folder, new_id())
    if problem := await problem_with(backend, NETWORK_NONE):
        return [check("sandbox", False, problem, required=True)]
    problem = await problem_with(backend, NETWORK_EGRESS)
    return [
        check("sandbox", True, "bubblewrap, with this machine's toolchains and no image", required=True),
        check("egress", not problem, problem or "by slirp4netns"),
        *limit_checks(backend.limits),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tallyworks-doctor-") as scratch:
        print(json.dumps(asyncio.run(examine(Path(scratch))), indent=2))

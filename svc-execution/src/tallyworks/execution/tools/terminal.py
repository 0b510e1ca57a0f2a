"""Commands."""

import re
from typing import Annotated

from pydantic import Field

from tallyworks.execution import output
from tallyworks.execution.git import working_copy
from tallyworks.execution.sandbox import IN_PROJECT
from tallyworks.execution.tools.base import Bench, Tool
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.broker_pb2 import ExecResult
from tallyworks.v1.common_pb2 import Empty
from tallyworks.v1.log_pb2 import ToolReturned

MAX_TIMEOUT_S = 1800
ADVICE = "To see the rest, redirect it to a file in /tmp and use grep, head or tail."


def _returned(result: ExecResult, timeout_s: int, if_silent: str) -> ToolReturned:
    text = output.of_result(result, ADVICE)
    if ending := output.ending_of(result, timeout_s):
        return ToolReturned(text=f"{text.rstrip()}\n[{ending}]".lstrip("\n"), failed=True)
    return ToolReturned(text=text if text.strip() else if_silent)


class Terminal(Tool):
    """Run a bash `command`. Each call is a new shell at the repository's root, with no input.
    A job started with & lives on."""

    name = "terminal"
    changes = True

    command: Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=100_000)]
    timeout_seconds: Annotated[int, Field(ge=1)] = 120

    @property
    def proposal(self) -> Proposal:
        return Proposal(command=self.command)

    @property
    def waits(self) -> bool:
        return bool(re.search(r"\bsleep\b", self.command))

    async def run(self, bench: Bench) -> ToolReturned:
        timeout_s = min(self.timeout_seconds, MAX_TIMEOUT_S)
        result = await bench.sandbox.run(IN_PROJECT, self.command, exec_id=bench.exec_id, timeout_s=timeout_s)
        return _returned(result, timeout_s, "[No output. Exit code 0.]")


class RunSetup(Tool):
    """Run the project's setup command again, with network access, after you change its dependencies."""

    name = "run_setup"
    changes = True

    @property
    def proposal(self) -> Proposal:
        return Proposal(setup=Empty())

    async def run(self, bench: Bench) -> ToolReturned:
        result = await working_copy.set_up(bench.sandbox, bench.setup_timeout_s, bench.exec_id)
        return _returned(result, bench.setup_timeout_s, "[The setup succeeded.]")

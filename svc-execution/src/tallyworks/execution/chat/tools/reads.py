"""Reading the project. None takes a query, so a model cannot ask the wrong one."""

from tallyworks.execution import output
from tallyworks.execution.chat import readings
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.git import browsing
from tallyworks.execution.ticket.briefs import listing
from tallyworks.execution.tools.base import Tool, failed
from tallyworks.execution.tools.files import Path
from tallyworks.v1.log_pb2 import ToolReturned


class ReadRules(Tool):
    """Read the business rules as they are now, each with the stories that cover it."""

    name = "read_rules"

    async def run(self, desk: Desk) -> ToolReturned:
        return ToolReturned(text=await readings.rules(desk) or "There are no rules.")


class ReadBacklog(Tool):
    """Read the stories and their tickets as they are now."""

    name = "read_backlog"

    async def run(self, desk: Desk) -> ToolReturned:
        return ToolReturned(text=await readings.stories(desk) or "There are no stories.")


class ReadArchitecture(Tool):
    """Read the module map, the contracts and the list of decision records as they are now."""

    name = "read_architecture"

    async def run(self, desk: Desk) -> ToolReturned:
        return ToolReturned(text=await readings.architecture(desk) or "There is no module map.")


class ReadMetrics(Tool):
    """Read how delivery has gone: the funnel, lead time and merges a day."""

    name = "read_metrics"

    async def run(self, desk: Desk) -> ToolReturned:
        return ToolReturned(text=await readings.metrics(desk))


class ReadRepository(Tool):
    """Read the file, or list the folder, at `path` on the repository's main branch."""

    name = "read_repository"

    path: Path

    async def run(self, desk: Desk) -> ToolReturned:
        mirror, base = await desk.repository()
        paths = await mirror.paths(base)
        if self.path in paths:
            found = await browsing.file(mirror, base, self.path, output.LIMIT_BYTES)
            if found.binary:
                return failed(f"{self.path} is not a text file.")
            cut = f"\n[The start of {found.size_bytes} bytes.]" if found.cut else ""
            return ToolReturned(text=found.text + cut or "[It is empty.]")
        folder = "" if self.path == "." else f"{self.path}/"
        if inside := [path.removeprefix(folder) for path in paths if path.startswith(folder)]:
            return ToolReturned(text=listing(inside))
        return failed(f"There is no {self.path}. The repository has: {listing(paths)}")

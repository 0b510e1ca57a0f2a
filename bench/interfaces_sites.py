"""The two installations that `interfaces.py` compares. Each has one busy project, `main`."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import backlog
import httpx
import psutil
from reports import DAYS, fill_ledger

from support.installation import Installation
from support.repositories import Repository
from tallyworks.cli.local import Home
from tallyworks.cli.samples import invoices
from tallyworks.scripted import Reply, Request, ScriptedProvider
from web import aim_at, lengthen, plan_in


class Size(NamedTuple):
    projects: int
    ledger_rows: int
    files: int
    events: int
    stories: int


SIZES = {"small": Size(2, 1000, 50, 50, 10), "large": Size(200, 10_000_000, 50_000, 10_000, 500)}


def script(request: Request) -> Reply:
    at_work = {"report_done", "submit_verdict"} & set(request.tools)
    return invoices.script(request) if at_work else Reply("Hello")


class Site(Installation):
    """`facts` has the ids and paths that commands and queries name."""

    def __init__(self, folder: Path, size: Size) -> None:
        super().__init__(folder / "home")
        self.folder, self.size = folder, size
        self.guest = Installation(folder / "guest")
        self.facts: dict[str, Any] = {}
        # As for a user, the command is compiled once.
        for each in (self, self.guest):
            each.environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def open(self, provider: ScriptedProvider) -> None:
        """Starts it, and fills it unless an earlier run has."""
        self.up()
        self.supervisor = psutil.Process(self.pid("postgres")).parent()
        model = self.add_provider("acme", provider)
        kept = self.folder / "facts.json"
        if not kept.exists():
            self.run("model", "use", model)
            kept.write_text(json.dumps(self._fill() | {"model": model}))
        (self.folder / "tickets.md").write_text("- Add a note\n")
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=None
        )
        facts = json.loads(kept.read_text())
        passing = {"folder": self.folder, "provider": provider.url("openai"), "key": provider.key}
        passing |= {"url": self.url, "serviceToken": Home(self.home).secrets().service_token}
        passing["ticketText"] = invoices.TICKET
        self.facts = facts | passing | {"ticket": facts["ticketId"], "sessionId": facts["chatId"]}

    def cpu_s(self) -> float:
        """What the installation and the commands have used so far, in steps of 10 ms."""
        used = sum(os.times()[2:4])
        for process in (self.supervisor, *self.supervisor.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                used += sum(process.cpu_times()[:4])
        return used

    def _fill(self) -> dict[str, Any]:
        modules = {
            f"lib/part{number // 500}/group{number // 50}/file{number}.txt": f"value_{number} = 1\n" * 20
            for number in range(self.size.files)
        }
        repository = Repository.make(self.folder / "repository", invoices.FILES | modules)
        main = self.json("project", "create", "main", "--repo", repository.path, "--budget", "1000000")["id"]
        create = "mutation($name: String!) { createProject(name: $name) { id } }"
        others = [self.api.ask(create, name=f"other-{each}")["id"] for each in range(1, self.size.projects)]

        self.run("run", invoices.TICKET, "--project", "main", "--budget", "5")
        (pull,) = self.api.ask(f'{{ pullRequests(projectId: "{main}") {{ nodes {{ ticketId runId }} }} }}')[
            "nodes"
        ]
        chat = self.api.change(main, "startChat", "{ id }", text="Hello")["id"]
        self.api.change(main, "closeChat", "{ id }")
        since = datetime.now(UTC).date() - timedelta(DAYS - 1)

        async def write() -> None:
            aim_at(self)
            await lengthen(main, chat, self.size.events)
            await lengthen(main, pull["runId"], self.size.events, pull["ticketId"])
            plan = plan_in(self, main)
            await backlog.fill(plan, self.size.stories)
            await plan.channel.close()
            await fill_ledger(self, [main, *others], self.size.ledger_rows, since)

        asyncio.run(write())
        return pull | {"projectId": main, "chatId": chat, "since": str(since)}


class Case(NamedTuple):
    # Empty for a step that only prepares the next.
    name: str
    # Returns how large the answer was.
    run: Callable[[Site], str]

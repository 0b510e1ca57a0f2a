"""100 agents at once: their step times beside one agent's, and what the platform uses as time passes."""

import asyncio
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import asyncpg
import figures
import psutil
import usage
from figures import Figure

from support.installation import Installation, installed
from support.repositories import APPROVE, DONE, Repository
from tallyworks.cli.local import postgres
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.scripted import Reply, Request, ScriptedProvider, call

MINUTES = int(os.environ.get("CROWD_MINUTES", 20))
PROJECTS, AGENTS_EACH = 10, 10
THINKING_S = (4, 6)
STEPS = (20, 100)
ALONE_STEPS = 40
COLUMNS = (
    *("Minute", "Tickets reviewed", "Steps", "Step p50, ms", "Step p95, ms"),
    *("Services, MB", "Servers, MB", "Sandboxes, MB", "Connections", "Open files"),
    *("Working: tables, MB", "WAL, MB", "NATS, MB", "Files, MB"),
    *("Record: tables, MB", "Mirrors, MB"),
)
WORKING_TABLES = ["execs", "holds", "jobs", "memos", "notices", "outbox", "replies", "sandboxes"]
TABLES_MB = """
    SELECT sum(mb) FILTER (WHERE working), sum(mb) FILTER (WHERE NOT working) FROM (
        SELECT relname = ANY ($1) AS working, pg_total_relation_size(relid) / 1e6 AS mb
        FROM pg_stat_user_tables
    )
"""


class Crowd:
    """Plays every developer and reviewer, and times each step that runs `true`."""

    def __init__(self, installation: Installation, folder: Path) -> None:
        self.installation, self.folder = installation, folder
        self.provider = ScriptedProvider(self._answer, keep_requests=False)
        self.steps_ms: list[float] = []
        self.reviews = 0
        self._answered_at: dict[str, float] = {}
        self._random = random.Random(1)

    async def _answer(self, request: Request) -> Reply:
        ticket, steps = re.findall(r"Write (\w+)\.txt after (\d+) steps", request.messages[0].text)[0]
        if answered_at := self._answered_at.pop(ticket, None):
            self.steps_ms.append((request.received_at - answered_at) * 1000)
        await asyncio.sleep(self._random.uniform(*THINKING_S))
        if "submit_verdict" in request.tools:
            self.reviews += 1
            return APPROVE
        if request.step < int(steps):
            self._answered_at[ticket] = time.monotonic()
            return call("terminal", command=f"true {request.step}")
        return DONE if request.step > int(steps) else call("terminal", command=f"date >{ticket}.txt")

    def begin(self, project: str, steps: list[int]) -> None:
        run, tickets = self.installation.run, self.folder / f"{project}.json"
        titles = [f"Write {project}_{number}.txt after {count} steps" for number, count in enumerate(steps)]
        tickets.write_text(json.dumps([{"title": title} for title in titles]))
        repository = Repository.make(self.folder / project)
        run("project", "create", project, "--repo", repository.path, "--budget", 100_000)
        run("policy", "set", "--project", project, "--dev-ceiling", AGENTS_EACH, "--step-limit", 200)
        options = ("--model", "crowd/scripted", "--budget", 10_000, "--ticket-budget", 50, "--detach")
        run("run", "--project", project, "--tickets", tickets, *options)

    def take_steps(self) -> list[float]:
        taken, self.steps_ms = self.steps_ms, []
        return taken

    def used(self) -> list[float]:
        home, pid = self.installation.home, self.installation.pid
        sandboxes = usage.family(pid("broker"))[1:]
        servers = [*usage.family(pid("postgres")), *usage.family(pid("nats"))]
        services = set(usage.family(usage.supervisor_of(pid("gateway")))) - {*sandboxes, *servers}
        memory = [usage.memory_mb(each) for each in (services, servers, sandboxes)]
        connections = usage.total(servers, lambda each: "[local]" in " ".join(each.cmdline()))
        open_files = usage.total(services, psutil.Process.num_fds)
        # Each folder is counted without those before it.
        folders = [home / name for name in ("postgres/pg_wal", "postgres", "nats", "data/mirrors", ".")]
        listing = subprocess.run(["du", "--summarize", "--block-size=MB", *folders], capture_output=True)
        wal, _, nats, mirrors, files = map(int, re.findall(rb"(\d+)MB\t", listing.stdout))
        working, record = asyncio.run(_tables_mb(Home(home)))
        return [*memory, connections, open_files, working, wal, nats, files, record, mirrors]


async def _tables_mb(home: Home) -> list[float]:
    addresses = Addresses.of(home)
    assert addresses
    db = await asyncpg.connect(postgres.url(addresses.postgres_sockets, home.secrets().database_password))
    try:
        return [float(each) for each in await db.fetchrow(TABLES_MB, WORKING_TABLES) or ()]
    finally:
        await db.close()


def _p95(times_ms: list[float]) -> float:
    return statistics.quantiles(times_ms, n=20)[-1]


def crowd() -> Iterator[Figure]:
    with installed() as installation, tempfile.TemporaryDirectory() as folder:
        installation.up()
        players = Crowd(installation, Path(folder))
        with players.provider:
            installation.add_provider("crowd", players.provider)
            players.begin("alone", [ALONE_STEPS])
            while not players.reviews:
                time.sleep(1)
            alone, crowded = players.take_steps(), []

            lengths = random.Random(2)
            for number in range(PROJECTS):
                players.begin(f"p{number}", [lengths.randint(*STEPS) for _ in range(AGENTS_EACH * MINUTES)])
            players.take_steps()
            print(figures.row(COLUMNS))
            began = time.monotonic()
            for minute in range(1, MINUTES + 1):
                time.sleep(max(0, began + 60 * minute - time.monotonic()))
                crowded += (steps := players.take_steps())
                cells = (minute, players.reviews - 1, len(steps), statistics.median(steps), _p95(steps))
                print(figures.row(f"{each:,.0f}" for each in (*cells, *players.used())), flush=True)
            installation.run("down")
    yield Figure("100 agents: a step's p95, ms", _p95(crowded), "one agent", _p95(alone), at_most=5)

"""30-day spend reports through GraphQL, on a small and a large ledger with the same groups.

Each ledger is in an installation of its own, with fsync on, and both are deleted afterwards. Ten million rows
take about 5 GB. Requests alternate between the two, so that a busy machine slows both alike.
"""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import cycle, islice
from typing import Any

import asyncpg
import psutil
from figures import Figure, medians

from support.installation import Installation, installed
from tallyworks.cli.local import postgres
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.core.money import parse_usd

DAYS = 30
PROJECTS = 10
ROWS_PER_STATEMENT = 50_000
REPEATS = 41
SMALL, LARGE = 100_000, 10_000_000

# Every day has all 720 combinations of 10 projects, 6 models and 12 actors, of whom 4 are people. Sessions
# have 100 calls each, so they multiply with the rows. The ledger's own trigger keeps the rollup.
FILL = """
INSERT INTO ledger (
    id, call_id, workspace_id, project_id, session_id, ticket_id, area, round_id, for_gates, actor_kind,
    actor_id, key_id, key_owner_id, provider, model, host, settled_at, latency_ms, input_tokens,
    output_tokens, cached_tokens, reasoning_tokens, estimated, cost_micros, cost_source, held_micros,
    over_hold, body
)
SELECT lpad(to_hex(i), 28, '0'), 'call-' || i, workspace, ($1::text[])[i % 10 + 1],
    'session-' || i % 720 || '-' || i / 72000, '', '', '', false,
    CASE WHEN actor < 4 THEN 'user' ELSE 'agent' END,
    CASE actor WHEN 0 THEN owner ELSE 'actor-' || actor END,
    'key-' || model % 3, owner, 'provider-' || model % 3, 'model-' || model,
    CASE model WHEN 0 THEN 'host' END,
    $2::timestamptz + $3::interval * i, 900, 2000 + i % 9001, 50 + i % 701,
    i % 1999, CASE WHEN model < 3 THEN i % 47 END, false, 1000 + i % 50021, 'catalog', 200000, false, ''
FROM generate_series($4::int, $5::int) i,
    LATERAL (SELECT i / 10 % 6, i / 60 % 12) g (model, actor),
    (SELECT $6::text, $7::text) w (workspace, owner)
"""
SUMS = "costUsd calls inputTokens outputTokens cacheShare reasoningShare"
REPORTS = {
    **{by.lower(): f"spend(by: {by}" for by in ("MODEL", "PROVIDER", "PROJECT", "ACTOR", "DAY", "KEY")},
    "model, in one project": "spend(by: MODEL, projectId: PROJECT_ID",
    "my spend, by day": "mySpend(by: DAY, projectId: PROJECT_ID",
}


async def fill_ledger(installation: Installation, projects: list[str], rows: int, since: date) -> int:
    """A tenth of the rows go to the first project, and the others take turns. Returns the total cost."""
    home = Home(installation.home)
    addresses = Addresses.of(home)
    assert addresses
    url = postgres.url(addresses.postgres_sockets, home.secrets().database_password)
    db = await asyncpg.connect(url, server_settings={"search_path": "metering", "work_mem": "128MB"})
    assert await db.fetchval("SHOW fsync") == "on"
    workspace = await db.fetchval("SELECT workspace_id FROM budgets")
    owner = installation.api.ask("{ me { id } }")["id"]
    start = datetime.combine(since, datetime.min.time(), UTC)
    step, others = timedelta(DAYS) // rows, cycle(projects[1:])
    for first in range(0, rows, ROWS_PER_STATEMENT):
        end = min(first + ROWS_PER_STATEMENT, rows)
        spenders = [projects[0], *islice(others, PROJECTS - 1)]
        await db.execute(FILL, spenders, start, step, first, end - 1, workspace, owner)
        print(f"\rFilled {end:,} of {rows:,} rows", end="\n" * (end == rows), file=sys.stderr)
    # Over a real month, autovacuum would have done this.
    await db.execute("VACUUM ANALYZE ledger, daily_spend")
    cost_micros = await db.fetchval("SELECT sum(cost_micros) FROM ledger")
    await db.close()
    return int(cost_micros)


class Ledger:
    def __init__(self, installation: Installation, rows: int, since: date) -> None:
        self.installation, self.rows, self.since = installation, rows, since
        installation.up()
        self.api = installation.api
        create = "mutation($name: String!) { createProject(name: $name) { id } }"
        self.projects = [self.api.ask(create, name=f"project-{number}")["id"] for number in range(PROJECTS)]
        cost_micros = asyncio.run(fill_ledger(installation, self.projects, rows, since))
        total = self.report(REPORTS["model"])["total"]
        assert (total["calls"], parse_usd(total["costUsd"])) == (rows, cost_micros), "the rollup is not true"

    def report(self, opening: str) -> Any:
        opening = opening.replace("PROJECT_ID", f'"{self.projects[0]}"')
        selection = f"nodes {{ spend {{ {SUMS} }} }} total {{ {SUMS} }}"
        return self.api.ask(f'{{ {opening}, since: "{self.since}") {{ {selection} }} }}')

    def export(self, project_id: str | None) -> str:
        """The last day's rows as CSV, and how much the two processes that stream them grow."""
        processes = [psutil.Process(self.installation.pid(name)) for name in ("gateway", "metering")]
        before = peak = sum(process.memory_info().rss for process in processes)
        selection = {"since": str(self.since + timedelta(DAYS - 1)), "projectId": project_id}
        rows, started = -1, time.perf_counter()
        for chunk in self.api.download("/exports/calls.csv", selection):
            rows += chunk.count(b"\n")
            peak = max(peak, sum(process.memory_info().rss for process in processes))
        rate = rows / (time.perf_counter() - started)
        return f"CSV of {rows:,} of {self.rows:,} rows: {rate:,.0f} a second, +{(peak - before) / 1e6:.0f} MB"


def timed_ms(work: Callable[[str], object], argument: str) -> float:
    started = time.perf_counter()
    work(argument)
    return (time.perf_counter() - started) * 1000


def reports() -> Iterator[Figure]:
    since = datetime.now(UTC).date() - timedelta(DAYS - 1)
    found = []
    with installed() as one, installed() as other:
        small, large = Ledger(one, SMALL, since), Ledger(other, LARGE, since)
        for name, opening in REPORTS.items():
            assert len(small.report(opening)["nodes"]) == len(large.report(opening)["nodes"])
            pairs = [
                (timed_ms(large.report, opening), timed_ms(small.report, opening)) for _ in range(REPEATS)
            ]
            work = f"A spend report of {LARGE:,} rows, the worst of {len(REPORTS)}, ms"
            found.append(medians(work, f"{SMALL:,} rows", pairs, at_most=2))
            print(name, *found[-1].cells()[1:], sep=" | ")
        print(large.export(None))
    yield max(found, key=lambda figure: figure.ratio)

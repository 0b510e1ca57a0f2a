"""Times what people and agents ask of a backlog, in a small project and in one of 5,000 stories.

    .venv/bin/python bench/backlog.py [--stories 5000]

Both are written through the service, in an installation of their own that is deleted afterwards. A story has
three tickets in a row of dependencies. There is a rule for every five stories, and there are ten modules.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.environment import for_services
from tallyworks.cli.local.home import Home
from tallyworks.core.names import new_id
from tallyworks.core.rpc.client import Channel
from tallyworks.core.settings import Settings
from tallyworks.scripted import Model, Reply, ScriptedProvider
from tallyworks.v1.common_pb2 import Scope

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.installation import Installation, installed
from support.planning import Plan

REPEATS = 9
MODULES = [f"part{number}" for number in range(10)]
QUERIES = {
    "50 stories with their tickets": "stories(ID) { total nodes { key title state tickets { key title } } }",
    "The stories that cite a rule": 'stories(ID, rule: "R7") { total nodes { key title } }',
    "50 rules with their coverage": "rules(ID) { uncovered nodes { key title storyKeys storyCount } }",
    "The overview": "backlog(ID) { rules uncoveredRules draftStories readyStories unassignedStories }",
    "Metrics": "deliveryMetrics(ID) { started merged }",
}


async def timed(call: Callable[[int], Awaitable[Any]], repeats: int = REPEATS) -> float:
    times_ms = []
    for turn in range(repeats):
        started = time.perf_counter()
        await call(turn)
        times_ms.append((time.perf_counter() - started) * 1000)
    return statistics.median(times_ms)


async def fill(plan: Plan, stories: int) -> None:
    rules = stories // 5
    for number in range(rules):
        await plan.add_rule(f"Rule number {number}")
    await plan.draw(**dict.fromkeys(MODULES, ""))
    for number in range(stories):
        first, second, third = (f"Step {step} of story {number}" for step in range(3))
        cited = [f"R{number * step % rules + 1}" for step in (1, 7)]
        await plan.add_story(f"Story number {number}", first, (second, first), (third, second), rules=cited)
        print(
            f"\rWrote {number + 1:,} of {stories:,} stories",
            end="\n" * (number + 1 == stories),
            file=sys.stderr,
        )


async def measure(installation: Installation, plan: Plan, stories: int) -> dict[str, float]:
    def graphql(field: str, root: str = "query") -> Awaitable[Any]:
        query = f"{root} {{ {field} }}".replace("ID", f'projectId: "{plan.scope.project_id}"')
        return asyncio.to_thread(installation.api.ask, query)

    modules = {f"S{number + 1}": MODULES[number % len(MODULES)] for number in range(stories)}
    figures = {"Give every story a module, and promote it": await timed(lambda _: plan.assign(**modules), 1)}
    for name, field in QUERIES.items():
        figures[name] = await timed(lambda _, field=field: graphql(field))
    figures["The next 200 tickets to build"] = await timed(lambda _: plan.ListBuildable())
    candidates = [ticket.id for ticket in (await plan.ListBuildable()).tickets]

    async def claim(_: int) -> None:
        claimed = await plan.at(session_id=new_id()).ClaimTicket(
            request_id=new_id(), candidate_ids=candidates
        )
        assert claimed.context

    figures["Claim the first ticket of a module"] = await timed(claim, len(MODULES))
    for ticket in (await plan.ListTickets(ids=candidates)).tickets:
        if ticket.first_in_module:
            await plan.pass_gates(ticket.key)
    figures["Claim a later ticket"] = await timed(claim)

    async def add(turn: int) -> None:
        saved = await graphql(f'saveStory(ID, title: "Story number {turn} again") {{ warnings }}', "mutation")
        assert "close in meaning" in saved["warnings"][0], saved

    figures["Add a story, and embed every title"] = await timed(lambda _: add(REPEATS), 1)
    figures["Add a story, and compare its title"] = await timed(add)
    return figures


async def compare(installation: Installation, sizes: list[int]) -> None:
    home = Home(installation.home)
    addresses = Addresses.of(home)
    assert addresses
    os.environ.update(for_services(home, addresses))
    channel = Channel(Settings(), "backlog")
    me = installation.api.ask("{ me { id workspace { id } } }")
    agent = {"kind": "ACTOR_KIND_AGENT", "id": "architect"}
    anywhere = Plan(None, channel, Scope(workspace_id=me["workspace"]["id"], payer_id=me["id"], actor=agent))
    plans = [anywhere.at(project_id=(await anywhere.CreateProject(name=str(size))).id) for size in sizes]
    for plan, size in zip(plans, sizes, strict=True):
        await fill(plan, size)

    async with ScriptedProvider(
        lambda _: Reply(""), models={"scripted": Model(), "vectors": Model()}
    ) as provider:
        await asyncio.to_thread(installation.add_provider, "acme", provider)
        await asyncio.to_thread(
            installation.run, "model", "add", "acme/vectors", "--embedding", "--price", "0/0"
        )
        installation.run("model", "use", "acme/vectors", "--embedding")
        columns = [await measure(installation, plan, size) for plan, size in zip(plans, sizes, strict=True)]
    await channel.close()
    print("| |", " | ".join(f"{size:,} stories, ms" for size in sizes), "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:,.0f}" for column in columns), "|")
    print(f"The load average was {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stories", type=int, default=5000)
    with installed() as installation:
        installation.up()
        asyncio.run(compare(installation, [50, parser.parse_args().stories]))

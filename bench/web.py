"""Measures the web client in Chromium: its first load, and how long lists scroll.

    .venv/bin/python bench/web.py

It fills an installation of its own, which is deleted afterwards. Each list is scrolled by 100 pixels a frame,
which is a hard flick of a trackpad, for at most 300 frames.
"""

import asyncio
import os
import re
import statistics
import sys
import time
from pathlib import Path

import asyncpg
import orjson
from playwright.async_api import Locator

from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.environment import for_services
from tallyworks.cli.local.home import Home
from tallyworks.core.records import now
from tallyworks.core.rpc.client import Channel
from tallyworks.core.settings import Settings
from tallyworks.execution import log
from tallyworks.scripted import Model, Reply, ScriptedProvider
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import Actor, Scope

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import Tab, chromium
from support.installation import Installation, installed
from support.planning import Plan

EVENTS, STORIES, MODELS = 10_000, 5000, 500
SCROLL = """async (list, step) => {
  const frames = [];
  let last = await new Promise(requestAnimationFrame);
  while (frames.length < 300 && (step < 0 || list.scrollTop + list.clientHeight < list.scrollHeight - 1)) {
    list.scrollTop += step;
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
  }
  return frames;
}"""
LOADED = """[...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]
  .filter(({ name }) => !name.endsWith("/graphql")).map(({ encodedBodySize }) => encodedBodySize)"""


def step(number: int) -> list[pb.SessionEvent]:
    said = f"Step {number}: the **totals** in `invoices.py` are rounded twice.\n\n- Read it\n- Mend it"
    call = {"id": f"c{number}", "name": "terminal", "arguments": orjson.dumps({"command": f"make {number}"})}
    bodies = (
        pb.ModelAsked(agent="ideation"),
        pb.ModelAnswered(agent="ideation", model="acme/m0", message={"text": said, "calls": [call]}),
        pb.ToolReturned(agent="ideation", call_id=f"c{number}", text="A line of output\n" * 60),
    )
    return [log.event(body, actor=Actor(kind="ACTOR_KIND_AGENT", id="ideation")) for body in bodies]


async def lengthen(project_id: str, session_id: str, count: int, ticket_id: str = log.RUN) -> None:
    """Writes steps straight into the log of a session that is at rest, since no agent takes that many."""
    url = Settings().database_url.get_secret_value()
    db = await asyncpg.connect(url, server_settings={"search_path": "execution"})
    events = [each for number in range(count // 3 + 1) for each in step(number)]
    numbering = "UPDATE sessions SET last_number = last_number + $2 WHERE id = $1 RETURNING last_number - $2"
    last = await db.fetchval(numbering, session_id, len(events))
    place = {"session_id": session_id, "project_id": project_id, "ticket_id": ticket_id, "at": now()}
    for number, each in enumerate(events, last + 1):
        each.MergeFrom(pb.SessionEvent(number=number, **place))
    rows = [
        (session_id, each.number, project_id, ticket_id, log.type_of(each), each.SerializeToString())
        for each in events
    ]
    await db.executemany("INSERT INTO events VALUES ($1, $2, $3, $4, $5, NULL, $6)", rows)
    await db.close()


def aim_at(installation: Installation) -> None:
    """Gives this process the settings of the installation's services."""
    home = Home(installation.home)
    os.environ.update(for_services(home, Addresses.of(home)))


def plan_in(installation: Installation, project_id: str) -> Plan:
    me = installation.api.ask("{ me { id workspace { id } } }")
    agent = Actor(kind="ACTOR_KIND_AGENT", id="product-owner")
    scope = Scope(workspace_id=me["workspace"]["id"], payer_id=me["id"], actor=agent, project_id=project_id)
    return Plan(None, Channel(Settings(), "backlog"), scope)


async def fill(installation: Installation, provider: ScriptedProvider) -> tuple[str, str]:
    def ask(query: str):
        return asyncio.to_thread(installation.api.ask, query)

    model = await asyncio.to_thread(installation.add_provider, "acme", provider, model="m0")
    await ask('mutation { syncModels(provider: "acme") { found } }')
    project_id = (await ask('mutation { createProject(name: "large") { id } }'))["id"]
    project = f'projectId: "{project_id}"'
    chat = await ask(f'mutation {{ startChat({project}, text: "Hi", model: "{model}") {{ id }} }}')
    await ask(f"mutation {{ closeChat({project}) {{ id }} }}")
    await lengthen(project_id, chat["id"], EVENTS)

    plan = plan_in(installation, project_id)
    await plan.add_rule("A rule")
    for number in range(STORIES):
        await plan.add_story(f"Story number {number}")
    await plan.channel.close()
    return project_id, chat["id"]


async def scroll(tab: Tab, name: str, path: str, label: str, whole: str, by: int = 100) -> None:
    started = time.perf_counter()
    await tab.page.goto(path)
    rows = tab.page.get_by_role("region", name=label, exact=True)
    await rows.locator("> ul > li").first.wait_for()
    first_s = time.perf_counter() - started
    await tab.sees(whole)
    await report(tab, name, rows, by, f"{first_s:.1f}")


async def report(tab: Tab, name: str, rows: Locator, by: int, first_s: str = "") -> None:
    """The main thread's processor time counts script, layout and paint, and not other programs' load."""
    devtools = await tab.page.context.new_cdp_session(tab.page)
    await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    frames = await rows.evaluate(SCROLL, by)
    metrics = {
        each["name"]: each["value"] for each in (await devtools.send("Performance.getMetrics"))["metrics"]
    }
    await devtools.detach()
    work_ms = 1000 * metrics["TaskDuration"] / len(frames)
    usual, slow = statistics.median(frames), statistics.quantiles(frames, n=20)[-1]
    rendered = await rows.locator("> ul > li").count()
    print(f"| {name} | {first_s} | {work_ms:.1f} | {usual:.0f} | {slow:.0f} | {rendered} |")


async def measure(installation: Installation, project_id: str, chat_id: str) -> None:
    async with chromium() as browser:
        tab = await Tab.open(browser, installation.url)
        await tab.page.goto(installation.api.ask("mutation { createSignInLink }"))
        await tab.sees("Nothing needs you")
        await tab.page.evaluate("document.fonts.ready.then(() => {})")
        print(f"The first load is {sum(await tab.page.evaluate(LOADED)) / 1000:.0f} kB.")

        print("| List | First rows, s | Work a frame, ms | Median frame, ms | 95th percentile | Rows |")
        project = f"/projects/{project_id}"
        await scroll(tab, f"{STORIES:,} stories", f"{project}/backlog", "Stories", f"{STORIES:,} stories")
        await scroll(tab, f"{STORIES:,} tickets on the board", f"{project}/board", "To do", str(STORIES))
        await scroll(
            tab, f"{MODELS} models", "/workspace/settings/models", "Models", re.compile(r"5\d\d models")
        )
        chat = f"{project}/chats/{chat_id}"
        await scroll(tab, f"{EVENTS:,} events, from the end", chat, "Log", f"Step {EVENTS // 3}:", -100)
        rows = tab.page.get_by_role("region", name="Log")
        while not await rows.get_by_text("Step 0:").count():
            await rows.evaluate(
                "list => new Promise((done) => { list.scrollTop = 0; setTimeout(done, 100) })"
            )
        await report(tab, f"{EVENTS:,} events, all loaded", rows, 100)
        assert not tab.faults, tab.faults
    print(f"The load average was {os.getloadavg()[0]:.1f}.")


async def main(installation: Installation) -> None:
    aim_at(installation)
    models = {f"m{number}": Model() for number in range(MODELS)}
    async with ScriptedProvider(lambda _: Reply("Hello"), models) as provider:
        project_id, chat_id = await fill(installation, provider)
    await measure(installation, project_id, chat_id)


if __name__ == "__main__":
    with installed() as installation:
        installation.up()
        asyncio.run(main(installation))

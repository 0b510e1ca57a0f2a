"""All the services in the test's process, with a repository and a scripted model, driven through GraphQL."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import pytest

from support.gateway import start_gateway
from support.metering import eventually
from support.repositories import FILES, Repository
from support.sandboxes import provide_programs
from tallyworks.cli.output import Problem
from tallyworks.cli.reports import RUN_QUERY
from tallyworks.scripted import Model, ScriptedProvider
from tallyworks.v1.broker_pb2 import InspectSandboxesRequest

SETTINGS = {"TALLYWORKS_RETRY_DELAYS_S": "[0.1, 0.1, 0.1]", "TALLYWORKS_METERING_BACKOFF_S": "0.01"}


async def start_services(stack, **settings):
    provide_programs()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (SETTINGS | settings).items():
            patch.setenv(name, value)
        await stack.start("catalog", "metering", "backlog", "broker", "execution")
    return await start_gateway(stack)


def literal(value):
    """A GraphQL argument. Upper-case words are enum values."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {literal(each)}" for name, each in value.items()) + "}"
    return value if isinstance(value, str) and value.isupper() and value.isalpha() else json.dumps(value)


class Workshop:
    def __init__(self, stack, gateway, owner, provider, folder):
        self.stack = stack
        self.gateway = gateway
        self.owner = owner
        self.provider = provider
        self.folder = folder
        self.project_id = None

    async def _send(self, kind, name, selection, caller, arguments):
        project = {"projectId": self.project_id} if self.project_id else {}
        listed = literal(project | arguments)[1:-1]
        return await (caller or self.owner).ask(f"{kind} {{ {name}({listed}) {selection} }}")

    async def get(self, name, selection="", /, caller=None, **arguments):
        return await self._send("query", name, selection, caller, arguments)

    async def nodes(self, name, selection, /, **arguments):
        """Those of every page."""
        page = await self.get(name, f"{{ nodes {selection} pageInfo {{ endCursor }} }}", **arguments)
        after = page["pageInfo"]["endCursor"]
        rest = await self.nodes(name, selection, **arguments | {"after": after}) if after else []
        return page["nodes"] + rest

    async def do(self, name, selection="", /, caller=None, **arguments):
        return await self._send("mutation", name, selection, caller, arguments)

    async def refused(self, name, selection="", /, **arguments):
        with pytest.raises(Problem) as problem:
            await self.do(name, selection, **arguments)
        return problem.value

    async def open(self, files=FILES, *, dialect="anthropic", price=("3", "15"), budget=None, **commands):
        self.repository = Repository.make(self.folder / "repository", files)
        url = self.provider.url(dialect)
        await self.do("saveProvider", "{ name }", name="acme", dialect=dialect.upper(), url=url)
        await self.do("saveKey", provider="acme", key=self.provider.key)
        facts = {"price": dict(zip(("input", "output"), price, strict=True))}
        await self.do("addModel", "{ id }", model="acme/scripted", facts=facts)
        path = str(self.repository.path)
        project = await self.do(
            "createProject",
            "{ id }",
            name="p",
            repository=path,
            budgetUsd=budget or "0",
            madeByRun=not budget,
        )
        self.project_id = project["id"]
        await self.do("updateProject", "{ id }", **commands)
        return self

    async def start(self, script, text="Add a note", *, file=None, budget="5", **more):
        self.provider.script = script
        source = {"text": text}
        if file:
            source = {"file": {"content": base64.b64encode(file.encode()).decode(), "filename": "tickets.md"}}
        imported = await self.do("importTickets", "{ tickets { id } }", **source)
        self.ticket_ids = [ticket["id"] for ticket in imported["tickets"]]
        await self.do(
            "startRun", "{ id }", ticketIds=self.ticket_ids, budgetUsd=budget, model="acme/scripted", **more
        )

    async def report(self):
        return await self.owner.ask(RUN_QUERY, project=self.project_id)

    async def rest(self, *outcomes):
        """The report, once the run rests, with these outcomes if any are given."""

        async def resting():
            await asyncio.sleep(0.15)
            run = self.last = await self.report()
            expected = not outcomes or tuple(each["outcome"] for each in run["tickets"]) == outcomes
            return run["resting"] and expected and run

        try:
            return await eventually(resting, 120)
        except TimeoutError:
            pytest.fail(f"The run did not rest as expected: {self.last}")

    async def run(self, script, *arguments, **options):
        """Runs one ticket, and returns its report."""
        await self.start(script, *arguments, **options)
        (ticket,) = (await self.rest())["tickets"]
        return ticket

    async def events(self, *types):
        selection = "{ nodes { number type actor text detail ticketId } pageInfo { endCursor } }"
        found, after = [], "0"
        while after:
            page = await self.get("events", selection, types=types, first=200, after=after)
            found += page["nodes"]
            after = page["pageInfo"]["endCursor"]
        return found

    async def results(self):
        """What the tools have answered, in order."""
        return [event["detail"] for event in await self.events("tool_returned")]

    async def until(self, kind, count=1):
        async def logged():
            await asyncio.sleep(0.1)
            found = await self.events(kind)
            return len(found) >= count and found

        return await eventually(logged, 120)

    async def sandboxes(self):
        request = InspectSandboxesRequest(project_id=self.project_id)
        return list((await self.stack.client("broker").InspectSandboxes(request)).sandboxes)


@asynccontextmanager
async def workshop(stack, gateway, folder, model=Model()):  # noqa: B008
    async with ScriptedProvider(lambda request: None, {"scripted": model}) as provider:
        yield Workshop(stack, gateway, await gateway.person(), provider, folder)
        assert not [refusal for refusal in provider.refusals if "too long" not in str(refusal)]

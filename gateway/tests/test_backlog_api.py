"""A person's way through the backlog, over GraphQL and with the command."""

import asyncio
import json

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from support.crawl import operations
from support.planning import Plan
from support.spend import book, new_project, scope_of
from support.workshop import literal
from tallyworks.backlog import versions
from tallyworks.cli import main, remote
from tallyworks.cli.local import Connection
from tallyworks.cli.output import Problem
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER


@pytest.fixture
async def plan(stack, owner):
    """Agents have written a rule, a story that lacks nothing but a module, and a map."""
    plan = (await Plan.of(stack, scope_of(owner, await new_project(owner, "Links")))).agent()
    await plan.add_rule("Links never expire")
    await plan.add_story("Shorten", epic="Links")
    await plan.draw(store="", web="store")
    return plan


@pytest.fixture
def ask(owner, plan):
    def ask(field, selection, by=owner, **arguments):
        root = (
            "mutation"
            if field.startswith(("save", "assign", "promote", "return", "archive", "answer", "update"))
            else "query"
        )
        given = literal({"projectId": plan.scope.project_id, **arguments})[1:-1]
        return by.ask(f"{root} {{ {field}({given}) {selection} }}")

    return ask


async def whole(owner, plan, field, **known):
    query = next(operations("query", field, {"projectId": plan.scope.project_id, "states": None, **known}))
    return await owner.ask(query)


async def test_a_person_writes_promotes_returns_and_archives_a_story(stack, owner, plan, ask):
    saved = await ask(
        "saveRule", "{ rule { key sources { excerpt sessionId } } }", title="Clicks", description="Count them"
    )
    assert saved["rule"] == {"key": "R2", "sources": [{"excerpt": "Count them", "sessionId": None}]}
    query = """mutation($id: ID!) { saveStory(projectId: $id, title: "Count", requirements: ["It counts"],
        rules: ["R2"],
        definitionOfReady: "Clear", definitionOfDone: "Tested",
        tickets: [{title: "Counter", dependsOn: ["T1"]}]
    ) { story { key missing } } }"""
    written = await owner.ask(query, id=plan.scope.project_id)
    assert written["story"] == {"key": "S2", "missing": ["a module of the map for T2"]}
    outcome = "{ results { story { state } error { code } } }"
    assigned = await ask("assignModules", outcome, assignments={"reference": "S2", "module": "web"})
    assert assigned["results"] == [{"story": {"state": "DRAFT"}, "error": None}]
    assert (await ask("promoteStories", outcome, stories=[]))["results"] == []
    assert (await ask("promoteStories", outcome))["results"] == [
        {"story": {"state": "DRAFT"}, "error": {"code": "STORY_INCOMPLETE"}},
        {"story": {"state": "READY"}, "error": None},
    ]
    assert await ask("stories", "{ total nodes { key } }", states="READY") == {
        "total": 1,
        "nodes": [{"key": "S2"}],
    }

    with pytest.raises(Problem) as refused:
        await ask("archiveStory", "{ key }", story="S2")
    assert refused.value.code == "STORY_NOT_DRAFT"
    assert await ask("returnStory", "{ returnedBecause }", story="S2", reason="Later") == {
        "returnedBecause": "Later"
    }
    await ask("archiveStory", "{ key }", story="count")
    assert (await whole(owner, plan, "story", story="S2"))["archived"]
    assert (await whole(owner, plan, "rules"))["uncovered"] == 1
    history = (await whole(owner, plan, "artifactVersions", artifact="S2"))["nodes"]
    assert [each["story"]["modules"] for each in history] == [[], ["web"]]
    assert history[0]["provenance"]["author"] == f"user:{owner.account_id}"

    for days, kept in ((1, history), (0, history[1:])):
        await versions.forget_replaced(stack.runtimes["backlog"].db, days)
        assert (await whole(owner, plan, "artifactVersions", artifact="S2"))["nodes"] == kept


async def test_a_person_reads_the_architecture_and_answers_a_form(owner, plan, ask):
    await plan.SaveContract(module="store", offers=[{"kind": "OFFER_KIND_DATA", "signature": "Link"}])
    await plan.AddChore(kind="TICKET_KIND_DOCUMENT", title="Use SQLite", description="It is small.")
    found = await whole(owner, plan, "architecture")
    assert (found["modules"][1]["uses"], found["contracts"][0]["offers"][0]["kind"]) == (["store"], "DATA")
    (record,) = (await whole(owner, plan, "decisionRecords"))["nodes"]
    assert (record["kind"], found["provenance"]["author"]) == ("DOCUMENT", "agent:architect")

    await plan.AskQuestions(
        questions=[{"text": "Port?", "options": ["80", "81"], "suggestion": "80"}, {"text": "Name?"}]
    )
    asked = (await whole(owner, plan, "questions"))["nodes"]
    assert [(each["kind"], each["ticketId"]) for each in asked] == [("CHOICE", None), ("TEXT", None)]
    answers = {"question": "Q2", "answer": "Shorty"}
    answered = await ask("answerForm", "{ answer }", formId=asked[0]["formId"], answers=answers)
    assert answered == [{"answer": "80"}, {"answer": "Shorty"}]
    assert len((await whole(owner, plan, "backlog"))["decisions"]) == 2


async def test_the_cost_of_a_merge_is_what_agents_spent_and_only_maintainers_see_it(
    stack, gateway, owner, plan, ask
):
    await plan.add_story("Count")
    await plan.assign(S1="web", S2="web")
    for key in ("T1", "T2"):
        await plan.deliver(key)
    for usd, by in (("2.50", "dev-web"), ("0.50", "system"), ("9", owner)):
        await book(stack, owner, plan.scope.project_id, usd, by)
    assert (await whole(owner, plan, "deliveryMetrics"))["costPerMergedUsd"] == "1.50"
    developer = await gateway.person(MEMBER_ROLE_DEVELOPER, beside=owner)
    assert await ask("deliveryMetrics", "{ merged }", by=developer) == {"merged": 2}
    with pytest.raises(Problem, match="maintainer"):
        await ask("deliveryMetrics", "{ costPerMergedUsd }", by=developer)


async def test_a_change_reaches_subscribers(owner, plan):
    query = "subscription($id: ID!) { projectEvents(projectId: $id, after: 0) { type text actor } }"
    body = {"query": query, "variables": {"id": plan.scope.project_id}}
    async with owner.http.post(
        "/graphql", json=body, headers=owner.headers | {"Accept": "text/event-stream"}
    ) as response:
        line = await anext(line async for line in response.content if line.startswith(b"data: {"))
    assert json.loads(line[6:])["data"]["projectEvents"] == {
        "type": "planning_changed",
        "text": "Added rule R1: Links never expire",
        "actor": "agent:architect",
    }


async def test_more_stories_and_rules_cost_no_more_statements(stack, owner, plan):
    async def statements():
        seen = []

        def note(connection, cursor, statement, *_):
            seen.extend(name for name in ("stories", "rules", "tickets") if f"FROM {name}" in statement)

        sa.event.listen(sa.Engine, "before_cursor_execute", note)
        for field in ("stories", "rules"):
            await whole(owner, plan, field)
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
        return seen

    few = await statements()
    for name in "ABC":
        await plan.add_story(name, rules=[(await plan.add_rule(name)).rule.key])
    assert await statements() == few != []


@pytest.fixture
def run(gateway, owner, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYWORKS_HOME", str(tmp_path))
    remote.remember(Connection(gateway.url, owner.token))

    async def run(words, status=0):
        arguments = [*words.split(), "--project", "Links"]
        ran = await asyncio.to_thread(CliRunner().invoke, main.build(), arguments, catch_exceptions=False)
        assert ran.exit_code == status, ran.output
        return ran.stdout

    return run


async def test_the_command_takes_a_story_from_draft_to_done(plan, run):
    assert "language: German\npromotion: manual" in await run(
        "project set --language German --promotion manual"
    )
    assert "promotion: manual" in await run("project set")
    assert "lacks a module" in await run("story promote --all", status=1)
    await plan.assign(S1="web")
    assert "S1     proposed  0/1     web      Shorten" in await run("backlog --state proposed")
    assert await run("story return S1 Later") == "S1 (returned): Shorten\n"
    await run("story assign T1 store")
    assert "Later\nEpic:\n  Links" in await run("story show shorten")
    assert await run("story promote S1") == "S1 (ready): Shorten\n"
    await plan.deliver("T1")
    assert len(json.loads(await run("backlog --state done --json"))["stories"]) == 1
    assert "1 merged" in await run("metrics")

    await plan.add_story("Spare", epic="Extras", rules=[(await plan.add_rule("Spare")).rule.key])
    listed = [line.split() for line in (await run("epic list")).splitlines()[1:]]
    assert listed == [["done", "1/1", "1/1", "Links"], ["draft", "0/1", "0/1", "Extras"]]
    assert "Shorten" not in await run("backlog --epic extras")
    assert (await run("epic rename extras LINKS")).split()[-5:] == ["in", "progress", "1/2", "1/2", "Links"]
    await run("story archive S2")
    assert (await run("rules")).endswith("R2    none     Spare\n1 of 2 uncovered.\n")
    assert "web: Does web\n  uses: store\n  no contract yet" in await run("architecture")
    assert (await run("architecture --diagram container")).startswith("C4Container\n")

    await plan.AskQuestions(questions=[{"text": "Port?", "options": ["80", "81"]}])
    assert await run("answer Q1 81") == "Answered.\n"

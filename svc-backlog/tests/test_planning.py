import asyncio
from dataclasses import replace

import pytest

from support.catalog import code, refusal
from support.metering import Project
from support.planning import Plan
from support.processes import service_process
from tallyworks.backlog import duplicates
from tallyworks.backlog.duplicates import SKIPPED
from tallyworks.core.names import new_id
from tallyworks.scripted import Model, ScriptedProvider
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.catalog_service_pb2 import BindModelRequest
from tallyworks.v1.common_pb2 import ACTOR_KIND_SYSTEM
from tallyworks.v1.forms_pb2 import FormAnswered
from tallyworks.v1.planning_pb2 import PlanningChanged

DRAFT, READY = pb.STORY_STATE_DRAFT, pb.STORY_STATE_READY


@pytest.fixture(scope="module")
async def started(stack):
    await stack.start("catalog", "metering", "backlog")
    return stack


@pytest.fixture
async def plan(started, scope):
    plan = await Plan.of(started, scope)
    await plan.add_rule("Links never expire")
    return plan


@pytest.fixture
async def mapped(plan):
    await plan.agent().draw(store="", web="store")
    return plan


def keys(records):
    return [record.key for record in records]


def remarks(saved):
    return [warning for warning in saved.warnings if not warning.startswith(SKIPPED)]


async def test_an_amendment_is_a_new_version_that_knows_its_author(plan):
    amended = await plan.agent("ideation", "later").SaveRule(
        rule="links NEVER expire",
        description="Unless deleted",
        sources=[{"session_id": "later", "number": 4}],
    )
    assert (amended.rule.key, amended.rule.title, len(amended.rule.sources)) == (
        "R1",
        "Links never expire",
        2,
    )
    first, second = (await plan.ListVersions(artifact="r1")).versions
    assert (first.number, first.rule.description) == (1, "About Links never expire")
    assert (second.number, second.provenance.author.id, second.provenance.session_id) == (
        2,
        "ideation",
        "later",
    )

    for text in ("Short links", "Short links with counts"):
        await plan.SaveBrief(text=text)
    brief = (await plan.GetOverview()).brief
    assert (brief.text, brief.provenance.version) == ("Short links with counts", 2)


async def test_a_rule_needs_a_source_and_a_title_of_its_own(plan):
    found, message = await refusal(plan.add_rule(" LÍNKS  never\texpire"))
    assert (found, "R1" in message) == ("already_exists", True)
    assert await code(plan.SaveRule(title="Other", description="Text")) == "invalid"
    assert (await plan.add_rule("Other")).rule.key == "R2"
    assert await code(plan.SaveRule(rule="R2", title="Links never expire")) == "already_exists"


async def test_a_repeated_request_gets_its_first_answer(plan):
    answers = await asyncio.gather(*(plan.add_story("Shorten", request_id="one") for _ in range(3)))
    assert answers == [await plan.add_story("Shorten", request_id="one")] * 3
    assert (await plan.ListStories()).total == 1


async def test_another_workspace_sees_nothing(plan):
    stranger = plan.at(workspace_id=new_id())
    for call in (
        stranger.ListRules,
        stranger.ListStories,
        stranger.GetDeliveryMetrics,
        stranger.PromoteStories,
    ):
        assert await code(call()) == "not_found"


async def test_coverage_follows_stories_and_forgets_archived_ones(plan):
    await plan.add_rule("Clicks are counted")
    await plan.add_rule("Nobody signs in")
    assert remarks(await plan.add_story("Shorten", rules=["R1", "clicks are counted"])) == []
    assert "S1" in remarks(await plan.add_story("Follow"))[0]
    assert remarks(await plan.add_story("Loose", rules=[])) == []
    assert await code(plan.add_story("SHORTEN")) == "already_exists"
    assert "R2 'Clicks are counted'" in (await refusal(plan.add_story("Other", rules=["R9"])))[1]

    listed = await plan.ListRules()
    assert [(list(rule.story_keys), rule.story_count) for rule in listed.rules] == [
        (["S1", "S2"], 2),
        (["S1"], 1),
        ([], 0),
    ]
    assert (listed.total, listed.uncovered) == (3, 1)
    await plan.ArchiveStory(story="S1")
    assert keys((await plan.ListRules(uncovered_only=True)).rules) == ["R2", "R3"]
    assert keys((await plan.ListStories(rule="R1")).stories) == ["S2"]
    assert keys((await plan.ListStories(archived=True)).stories) == ["S1"]
    assert keys((await plan.ListTickets()).tickets) == ["T2", "T3"]
    assert (await plan.add_story("Shorten")).story.key == "S4"


async def test_the_architect_promotes_what_its_modules_complete(plan):
    written = await plan.add_story("Shorten", "Table", "Form")
    await plan.add_story("Vague", requirements=[])
    assert list(written.story.missing) == ["a module of the map for T1, T2"]
    assert (await plan.GetOverview()).unassigned_stories == 2
    await plan.agent().draw(store="", web="store")
    await plan.AskQuestions(questions=[{"text": "Which port?"}])

    done = await plan.agent().assign(S1="store", Form="web", S2="web", S9="web", T1="cache")
    assert [result.story.state for result in done.results[:3]] == [READY, READY, DRAFT]
    assert list(done.results[0].story.modules) == ["store", "web"]
    assert "S1 'Shorten'" in done.results[3].error.message
    assert "The modules are store, web." in done.results[4].error.message
    assert list(done.warnings) == ["Q1 is still open: Which port?"]
    overview = await plan.GetOverview()
    assert (overview.ready_stories, overview.draft_stories, overview.unassigned_stories) == (1, 1, 0)
    last = (await plan.events(PlanningChanged))[-1]
    assert (last.text, last.actor.id) == ("Promoted S1.", "architect")


async def test_under_manual_promotion_an_agent_only_proposes_and_each_story_stands_alone(mapped):
    await mapped.UpdateProject(manual_promotion=True)
    await mapped.add_story("Shorten")
    await mapped.add_story("Vague", definition_of_done="")
    await mapped.agent().assign(S1="web", S2="web")
    await mapped.agent().PromoteStories()
    assert [(each.state, each.proposed) for each in (await mapped.ListStories()).stories] == [
        (DRAFT, True),
        (DRAFT, False),
    ]
    vague, missing, good = (await mapped.PromoteStories(stories=["S2", "S7", "shorten"])).results
    assert vague.error.message == "S2 cannot be ready. It lacks a definition of done."
    assert (missing.HasField("error"), missing.HasField("story")) == (True, False)
    assert (good.story.state, good.story.proposed, good.HasField("error")) == (READY, False, False)


async def test_a_returned_story_stays_a_draft_until_it_is_promoted_by_name(mapped):
    await mapped.add_story("Shorten")
    await mapped.agent().assign(S1="web")
    assert await code(mapped.ReturnStory(story="S1", reason=" ")) == "invalid"
    await mapped.ReturnStory(story="S1", reason="Allow custom names")
    (event,) = await mapped.events(pb.StoryReturned)
    assert (event.story.returned_because, event.scope.actor) == ("Allow custom names", mapped.scope.actor)
    assert "is a draft" in str((await mapped.claim("T1")).obstacles)

    edited = await mapped.agent().SaveStory(
        story="S1", tickets=[{"title": "build shorten"}, {"title": "Names"}]
    )
    assert [(ticket.key, ticket.module) for ticket in edited.story.tickets] == [("T1", "web"), ("T2", "web")]
    assert (await mapped.agent().assign(S1="store")).results[0].story.state == DRAFT
    (result,) = (await mapped.agent().PromoteStories(stories=["S1"])).results
    assert (result.story.state, result.story.returned_because) == (READY, "")


async def test_a_ready_story_is_edited_only_on_a_decision(mapped):
    await mapped.add_story("Shorten")
    await mapped.agent().assign(S1="web")
    await mapped.AskQuestions(
        questions=[{"text": "How long?", "suggestion": "Seven", "affects": ["Shorten"]}]
    )
    assert await code(mapped.SaveStory(story="S1", epic="Links")) == "decision_needed"
    assert await code(mapped.SaveStory(story="S1", epic="Links", question="Q1")) == "question_open"
    await mapped.AnswerQuestion(question_id="Q1")
    edited = await mapped.SaveStory(story="S1", epic="Links", question="Q1")
    assert (edited.story.state, edited.story.epic, keys(edited.story.tickets)) == (READY, "Links", ["T1"])
    assert list(edited.warnings) == ["The decision on Q1 is: Seven"]


async def test_tickets_may_not_wait_for_each_other_or_for_what_is_dropped(plan):
    await plan.add_story("Shorten", "Table", "Form")
    await plan.add_story("Follow", ("Redirect", "table", "T2"))
    found, message = await refusal(
        plan.SaveStory(story="S1", tickets=[{"title": "Table", "depends_on": ["T3"]}])
    )
    assert (found, "T3 → 'Table'" in message) == ("invalid", True)
    assert await code(plan.add_story("Circle", ("A", "B"), ("B", "A"))) == "invalid"
    assert await code(plan.add_story("Lost", ("A", "Nothing"))) == "not_found"

    assert "T3 waited" in (await plan.SaveStory(story="S1", tickets=[{"title": "Table"}])).warnings[0]
    assert len((await plan.FindTicket(reference="T3")).depends_on) == 1
    await plan.ArchiveStory(story="S1")
    assert not (await plan.FindTicket(reference="T3")).depends_on
    assert "archived" in str((await plan.claim("T1")).obstacles)


async def test_tickets_and_imported_tickets_never_share_a_key(plan):
    async def bring(rows):
        file = {"content": f"Issue key,Summary,Depends on\n{rows}".encode(), "filename": "tickets.csv"}
        return (await plan.ImportTickets(file=file)).tickets

    await bring("T1,Early,\n")
    assert keys((await plan.add_story("Shorten")).story.tickets) == ["T2"]
    late, later = await bring("T2,Late,\nT3,Later,T2\n")
    assert (late.key, list(later.depends_on)) == ("T2-imported", [late.id])
    assert (await bring("T2,Late,\n"))[0].id == late.id
    assert (await plan.FindTicket(reference="T2")).title == "Build Shorten"


async def test_a_session_writes_one_map_and_another_revises_it(mapped):
    await mapped.add_story("Shorten")
    await mapped.add_story("Keep")
    await mapped.agent().assign(S1="web", S2="store")
    for module, signature in (("web", "GET /old"), ("web", "GET /{code}"), ("store", "save(url)")):
        await mapped.SaveContract(
            module=module, offers=[{"kind": "OFFER_KIND_ROUTE", "signature": signature}]
        )
    found, message = await refusal(mapped.agent().draw(app=""))
    assert (found, "store, web" in message) == ("conflict", True)

    revised = await mapped.agent(session_id="later").draw(store="", api="store")
    assert (revised.provenance.version, "S1" in revised.warnings[0]) == (2, True)
    assert [each.module for each in revised.contracts] == ["store"]
    assert [offer.signature for offer in revised.orphaned_contracts[0].offers] == ["GET /{code}"]
    assert [story.state for story in (await mapped.ListStories()).stories] == [DRAFT, READY]
    assert list((await mapped.GetOverview()).modules_without_contract) == ["api"]
    assert "store, api" in (await refusal(mapped.SaveContract(module="web")))[1]


async def test_there_is_no_diagram_without_a_map(plan):
    system = {"name": "Shorty", "actors": [{"name": "Visitor"}]}
    assert await code(plan.SaveSystem(system=system)) == "conflict"
    assert not (await plan.GetArchitecture()).context_diagram
    assert '"Links"' in (await plan.draw(web="")).context_diagram
    assert '"Visitor"' in (await plan.SaveSystem(system=system)).container_diagram


async def test_decision_records_are_numbered_files_that_can_be_claimed(plan):
    document = {"kind": "TICKET_KIND_DOCUMENT", "description": "# Why"}
    await plan.AddChore(title="Use SQLite, für now", **document)
    await plan.AddChore(title="A guide", path="docs/guide.md", **document)
    await plan.AddChore(title="決定", **document)
    await plan.AddChore(title="Container", kind="TICKET_KIND_INFRA")
    paths = [ticket.path for ticket in (await plan.GetArchitecture()).decisions]
    assert paths == ["docs/decisions/0001-use-sqlite-fur-now.md", "docs/decisions/0002-decision.md"]
    for path in ("../up.md", "/etc/x", ".git/config", "a/../b", "a\n"):
        assert await code(plan.AddChore(title="Bad", path=path, **document)) == "invalid"
    assert (await plan.claim("T4")).ticket.kind == backlog.TICKET_KIND_INFRA


FORM = [
    {"text": "Which store?", "options": ["SQLite", "Files"], "suggestion": "sqlite", "affects": ["R1"]},
    {"text": "Its name?"},
]


async def test_a_form_is_answered_whole_and_once(plan):
    form = await plan.agent("ideation").AskQuestions(questions=FORM)
    assert await code(plan.AnswerForm(form_id=form.form_id)) == "invalid"
    assert await code(plan.AnswerForm(form_id=form.form_id, answers={"Q7": "x"})) == "not_found"
    assert (await plan.GetOverview()).open_question_count == 2
    await plan.AnswerForm(form_id=form.form_id, answers={form.questions[1].id: "Shorty"})
    assert await code(plan.AnswerForm(form_id=form.form_id)) == "conflict"
    (event,) = await plan.events(FormAnswered)
    assert (event.agent, event.scope.session_id, event.scope.actor) == (
        "ideation",
        "session",
        plan.scope.actor,
    )
    assert [question.answer for question in event.questions] == ["SQLite", "Shorty"]

    again = await plan.AskQuestions(questions=[{"text": "its  NAME?"}])
    assert (again.form_id, again.questions[0].answer) == ("", "Shorty")


async def test_a_form_answered_piece_by_piece_reaches_its_agent_once(plan):
    first, second = (await plan.agent().AskQuestions(questions=FORM)).questions
    await plan.AnswerQuestion(question_id=first.id, answer="files")
    assert await plan.events(FormAnswered) == []
    await plan.AnswerQuestion(question_id=second.id, answer="Shorty")
    (event,) = await plan.events(FormAnswered)
    assert [question.answer for question in event.questions] == ["Files", "Shorty"]


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ({"text": "Why?", "affects": ["The database"]}, "R1 'Links never expire'"),
        ({"text": "Why?", "options": ["One"]}, "2 to 12"),
        ({"text": "Why?", "options": ["A", "B"], "suggestion": "C"}, "A | B"),
        ({"text": "Which store?"}, "Drop one"),
    ],
)
async def test_one_bad_question_records_none(plan, bad, says):
    assert says in (await refusal(plan.AskQuestions(questions=[*FORM, bad])))[1]
    assert not (await plan.ListQuestions()).questions


async def test_a_module_waits_for_its_first_ticket_and_a_story_follows_its_tickets(mapped):
    await mapped.add_story("Shorten", ("Form", "Table"), "Page", "Table", "Index")
    await mapped.agent().assign(S1="store", T1="web", T2="web")
    listed = (await mapped.ListBuildable()).tickets
    assert [(ticket.key, ticket.first_in_module) for ticket in listed] == [
        ("T2", True),
        ("T3", True),
        ("T1", False),
        ("T4", False),
    ]
    assert "'Table'" in str((await mapped.claim("T4")).obstacles)
    assert (await mapped.claim("T4", "T3")).ticket.first_in_module
    assert (await mapped.story("S1")).state == pb.STORY_STATE_IN_PROGRESS
    assert (await mapped.assign(T3="web")).results[0].HasField("error")

    await mapped.pass_gates("T3")
    second = await mapped.claim("T4")
    assert keys(second.dependencies) == ["T3"]
    assert list((await mapped.FindTicket(reference="T4")).depends_on) == [listed[1].id]
    halfway = await mapped.GetDeliveryMetrics()
    assert (halfway.started, halfway.pull_requests, halfway.merged, halfway.HasField("lead_time_s")) == (
        2,
        1,
        0,
        False,
    )

    await mapped.move("T3", merge="c0ffee")
    for key in ("T4", "T2", "T1"):
        await mapped.deliver(key)
    assert (await mapped.story("S1")).state == pb.STORY_STATE_DONE
    metrics = await mapped.GetDeliveryMetrics()
    assert (metrics.runs, metrics.committed, metrics.merged, metrics.merges_per_day) == (1, 4, 4, 4)

    await mapped.add_story("Later", "One", "Two")
    await mapped.agent().assign(S2="web")
    assert [
        (ticket.first_in_module, list(ticket.depends_on)) for ticket in (await mapped.ListBuildable()).tickets
    ] == [(False, [])] * 2


async def test_a_first_claim_builds_on_a_ticket_that_has_passed_and_waits_for_no_other(mapped):
    async def claim(key, builds_on):
        ticket, other = [(await mapped.FindTicket(reference=each)).id for each in (key, builds_on)]
        asked = {"request_id": new_id(), "candidate_ids": [ticket], "builds_on": {ticket: other}}
        return keys((await mapped.at(session_id="run").ClaimTicket(**asked)).dependencies)

    await mapped.add_story("Shorten", "Table", "Index", "Count", "Purge")
    await mapped.agent().assign(S1="store")
    await mapped.deliver("T1")
    await mapped.claim("T2")
    assert await claim("T3", builds_on="T2") == []
    await mapped.pass_gates("T2")
    assert await claim("T4", builds_on="T2") == ["T2"]
    await mapped.pass_gates("T4")
    # Sent back, it must not come to wait for what builds on it.
    assert await claim("T2", builds_on="T4") == []


async def test_a_first_ticket_keeps_its_place_until_its_story_is_returned(mapped):
    await mapped.add_story("Older")
    await mapped.add_story("Newer")
    await mapped.agent().assign(S2="web")
    await mapped.ListBuildable()
    await mapped.agent().assign(S1="web")
    assert (await mapped.claim("T1")).obstacles
    await mapped.ReturnStory(story="S2", reason="Not yet")
    assert (await mapped.claim("T1")).ticket.first_in_module
    assert not (await mapped.FindTicket(reference="T2")).first_in_module


async def test_a_claim_brings_the_context_and_the_decisions_that_touch_it_first(mapped):
    await mapped.UpdateProject(language="German")
    await mapped.add_story("Shorten", "Form", "Table")
    for number in range(2):
        await mapped.add_story(f"Other {number}", *(f"Chore {number}.{each}" for each in range(12)))
    await mapped.agent().assign(S1="web", T2="store", S2="web", S3="web")
    for module, signature in (("web", "GET /{code}"), ("store", "save(url)")):
        await mapped.SaveContract(
            module=module, offers=[{"kind": "OFFER_KIND_FUNCTION", "signature": signature}]
        )
    touching = [{"text": "Old?", "suggestion": "Yes", "affects": ["R1"]}]
    for questions in (touching, [{"text": f"New {number}?", "suggestion": "No"} for number in range(10)]):
        await mapped.AnswerForm(form_id=(await mapped.AskQuestions(questions=questions)).form_id)

    claimed = await mapped.claim("T1")
    assert keys(claimed.decisions) == ["Q1", *(f"Q{number}" for number in range(11, 2, -1))]
    for part in (
        "Shorten works",
        "It is tested",
        "R1 Links never expire",
        "T2 Table (store, to do)",
        "(20 of 24)",
        "`GET /{code}`",
        "store: function `save(url)`",
        "This is the module's first ticket",
        "German",
    ):
        assert part in claimed.context


async def test_fifty_claimers_on_two_processes_never_get_the_same_ticket(started, mapped):
    for number, module in enumerate(("store", "web"), 1):
        await mapped.add_story(module, *(f"{module} {each}" for each in range(16)))
        await mapped.agent().assign(**{f"S{number}": module})
    ids = [ticket.id for ticket in (await mapped.ListBuildable()).tickets]

    async with service_process(started, "backlog") as (_, channel):
        sides = [mapped, replace(mapped, channel=channel)]
        await sides[1].ListRules()

        async def rush(candidates):
            claimers = (sides[number % 2].at(session_id=new_id()) for number in range(50))
            claims = await asyncio.gather(
                *(each.ClaimTicket(request_id=new_id(), candidate_ids=candidates) for each in claimers)
            )
            return sorted(claim.ticket.key for claim in claims if claim.HasField("ticket"))

        firsts = await rush(ids[::-1])
        assert firsts == ["T1", "T17"]
        for key in firsts:
            await mapped.pass_gates(key)
        assert sorted(firsts + await rush(ids)) == sorted(f"T{number}" for number in range(1, 33))


async def test_a_title_close_in_meaning_is_a_warning_at_the_platform_s_cost(started, plan, monkeypatch):
    early = await plan.add_story("Count the clicks on each short link")
    assert early.warnings[-1] == f"{SKIPPED}: there is no embedding model."
    async with ScriptedProvider(lambda _: None, models={"vectors": Model()}) as provider:
        paying = await Project(started, plan.scope, provider).open(budget=None)
        await paying.add_model("1/0", "vectors", abilities={"embedding": True})
        await paying.catalog.BindModel(
            BindModelRequest(scope=plan.scope, level="BINDING_LEVEL_EMBEDDING", model="acme/vectors")
        )

        (warning,) = (await plan.agent().add_story("Count the clicks on each link", rules=[])).warnings
        assert "S1 'Count the clicks on each short link' (similarity 0.93)" in warning
        await plan.ArchiveStory(story="S1")
        await plan.ArchiveStory(story="S2")
        assert not (await plan.add_story("Count the clicks on each new link")).warnings
        assert "R1" in (await plan.add_rule("Links never ever expire")).warnings[0]
        # A call for each new title, and one for each of the two that were written before there was a model.
        assert [row.actor_kind for row in await paying.rows()] == [ACTOR_KIND_SYSTEM] * 5

        await paying.set_budget("0")
        assert "budget" in (await plan.add_rule("Spent")).warnings[0]
        monkeypatch.setattr(duplicates, "TIME_LIMIT_S", 0)
        assert list((await plan.add_rule("Slow")).warnings) == [f"{SKIPPED}: it took too long."]


async def test_an_epic_is_the_current_stories_that_name_it_in_any_spelling(mapped):
    await mapped.add_story("Pay", "Card", "Cash", epic="Café sales")
    await mapped.add_story("Refund", epic="Returns")
    tip = await mapped.add_story("Tip", epic="cafe  SALES")
    await mapped.add_story("Loose")
    assert tip.story.epic == "Café sales"

    first = await mapped.ListEpics(page={"size": 1})
    rest = await mapped.ListEpics(page={"size": 1, "after": first.next_cursor})
    counts = [(each.title, each.story_count, each.ticket_count) for each in (*first.epics, *rest.epics)]
    assert (counts, rest.next_cursor) == ([("Café sales", 2, 3), ("Returns", 1, 1)], "")

    assert (await mapped.RenameEpic(epic="cafe sales", title="Cafe Sales")).title == "Cafe Sales"
    renamed = await mapped.GetStory(story="Tip")
    assert (renamed.epic, renamed.provenance.version, len(renamed.tickets)) == ("Cafe Sales", 2, 1)

    await mapped.ArchiveStory(story="Refund")
    assert (await mapped.ListStories(epic="returns", archived=True)).total == 1
    assert await code(mapped.ListStories(epic="Returns")) == "not_found"
    assert await code(mapped.RenameEpic(epic="", title="All the rest")) == "not_found"
    assert await code(mapped.RenameEpic(epic="Cafe Sales", title="\u200b")) == "invalid"

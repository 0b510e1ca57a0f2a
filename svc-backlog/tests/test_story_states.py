import graphlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.backlog import gates, story_states
from tallyworks.backlog.build_order import Waiting, arrange
from tallyworks.backlog.story_states import DONE, DRAFT, IN_PROGRESS, READY
from tallyworks.core.errors import Refusal
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.stories_pb2 import Story

TO_DO, WORKING, MERGED = (
    backlog.TICKET_STATE_TO_DO,
    backlog.TICKET_STATE_IN_PROGRESS,
    backlog.TICKET_STATE_DONE,
)
OPEN, ANSWERED = backlog.Question(key="Q1"), backlog.Question(key="Q1", answer="Yes")


def ticket(key="T1", module="web", state=TO_DO, **fields):
    return backlog.Ticket(key=key, module=module, state=state, **fields)


def story(**fields):
    complete = {
        "requirements": ["x"],
        "definition_of_ready": "x",
        "definition_of_done": "x",
        "rule_keys": ["R1"],
    }
    return Story(**complete | {"key": "S1", "state": DRAFT, "tickets": [ticket()]} | fields)


@pytest.mark.parametrize(
    ("fields", "lacks"),
    [
        ({}, []),
        ({"requirements": []}, ["a functional requirement"]),
        ({"definition_of_ready": ""}, ["a definition of ready"]),
        ({"definition_of_done": "", "rule_keys": []}, ["a definition of done", "a linked rule"]),
        ({"tickets": []}, ["a ticket"]),
        ({"tickets": [ticket(), ticket("T2", ""), ticket("T3", "gone")]}, ["a module of the map for T2, T3"]),
        ({"tickets": [ticket(), ticket("T2", "gone", MERGED)]}, []),
    ],
)
def test_what_a_story_lacks_to_be_ready(fields, lacks):
    assert story_states.missing(story(**fields), ["web"]) == lacks


def refused(move, *arguments):
    try:
        move(*arguments)
    except Refusal as refusal:
        return common.ErrorCode.Name(refusal.code).removeprefix("ERROR_CODE_")
    return None


@pytest.mark.parametrize(
    ("fields", "cited", "editing", "archiving"),
    [
        ({}, None, None, None),
        ({"tickets": [ticket(state=WORKING, blocked={"origin": "ORIGIN_CODE"})]}, None, None, None),
        ({"tickets": [ticket(state=WORKING)]}, ANSWERED, "TICKET_UNDER_WAY", "TICKET_UNDER_WAY"),
        ({"archived": True}, ANSWERED, "STORY_ARCHIVED", "STORY_ARCHIVED"),
        ({"state": READY}, None, "DECISION_NEEDED", "STORY_NOT_DRAFT"),
        ({"state": READY}, OPEN, "QUESTION_OPEN", "STORY_NOT_DRAFT"),
        ({"state": READY}, ANSWERED, None, "STORY_NOT_DRAFT"),
        ({"state": IN_PROGRESS}, ANSWERED, "STORY_NOT_DRAFT", "STORY_NOT_DRAFT"),
        ({"state": DONE}, ANSWERED, "STORY_NOT_DRAFT", "STORY_NOT_DRAFT"),
    ],
)
def test_each_refusal_to_edit_or_archive_has_its_code(fields, cited, editing, archiving):
    assert refused(story_states.require_editable, story(**fields), cited) == editing
    assert refused(story_states.archive, story(**fields)) == archiving


def make(found, modules, move):
    match move:
        case ("promote", only_propose):
            story_states.promote(found, modules, only_propose=only_propose)
        case ("return",):
            story_states.send_back(found, "No")
        case ("archive",):
            story_states.archive(found)
        case ("edit", rules):
            story_states.require_editable(found, ANSWERED)
            found.rule_keys[:] = rules
        case ("map", names):
            modules[:] = names
        case ("assign", place, module) if module in modules and not found.archived:
            story_states.place(found.tickets[place], module, modules)
        case ("claim", place) if not gates.obstacle(found.tickets[place], "run", [], found):
            gates.claim(found.tickets[place], "run")
        case ("block", place) if gates.is_under_way(found.tickets[place]):
            gates.block(found.tickets[place], common.Failure(origin="ORIGIN_CODE"))
        case ("merge", place) if gates.is_under_way(found.tickets[place]):
            found.tickets[place].state = MERGED
    story_states.settle(found, modules)


MOVES = [
    *(("promote", True), ("promote", False), ("return",), ("archive",), ("edit", []), ("edit", ["R1"])),
    *(("map", names) for names in (["web"], ["api"], ["web", "api"])),
    *(("assign", place, module) for place in (0, 1) for module in ("web", "api")),
    *((name, place) for name in ("claim", "block", "merge") for place in (0, 1)),
]
WHOLE_PATH = [("promote", False), ("claim", 0), ("merge", 0), ("claim", 1), ("merge", 1)]


@given(st.lists(st.lists(st.sampled_from(MOVES), max_size=4), min_size=5, max_size=5))
def test_no_moves_take_a_story_round_its_rules(noise):
    found, modules = story(tickets=[ticket(), ticket("T2")]), ["web"]
    for move in (
        each for extra, planned in zip(noise, WHOLE_PATH, strict=True) for each in (*extra, planned)
    ):
        before = Story.FromString(found.SerializeToString())
        with suppress(Refusal):
            make(found, modules, move)
        states = [each.state for each in found.tickets]
        assert (found.state == DONE) == (states == [MERGED, MERGED])
        if found.state in (READY, IN_PROGRESS) or found.proposed:
            assert not story_states.missing(found, modules)
            assert not found.archived
        if found.state in (READY, IN_PROGRESS):
            assert (found.state == READY) == (states == [TO_DO, TO_DO])
            assert before.state != DRAFT or move == ("promote", False)
            assert not found.proposed
        if before.state == DRAFT and move[0] == "claim":
            assert found.tickets == before.tickets
        assert found.archived or not before.archived


@st.composite
def backlogs(draw):
    """Any acyclic dependencies, in any order of ids, with any earlier choice of first tickets."""
    ids = draw(st.permutations("abcdefgh"))
    return [
        Waiting(
            ticket_id,
            module=draw(st.sampled_from("xyz")),
            depends_on=draw(st.lists(st.sampled_from([*ids[:place], "merged"]), max_size=2)),
            first=draw(st.booleans()),
            buildable=draw(st.sampled_from([True, True, False])),
        )
        for place, ticket_id in enumerate(ids)
    ]


@given(backlogs(), st.sets(st.sampled_from("xyz"), max_size=1))
def test_first_tickets_make_no_cycle_and_stay_the_same(waiting, begun):
    order, firsts = arrange(waiting, begun)
    buildable = [each for each in waiting if each.buildable]
    assert sorted(order) == sorted(each.id for each in buildable)
    assert set(firsts) == {each.module for each in buildable} - begun

    graph = {each.id: set(each.depends_on) for each in waiting}
    for each in buildable:
        graph[each.id] |= {firsts.get(each.module)} - {None, each.id}
        assert not graph[each.id] & set(order[order.index(each.id) :])
    graphlib.TopologicalSorter(graph).prepare()
    stored = [each._replace(first=each.id in firsts.values()) for each in waiting]
    assert arrange(stored, begun)[1] == firsts

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.backlog import gates
from tallyworks.core.errors import Refusal
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ORIGIN_INFRA, Failure

QA, SECURITY, PERSON = pb.GATE_QA, pb.GATE_SECURITY, pb.GATE_PERSON
APPROVE, REJECT, ASK = pb.VERDICT_APPROVE, pb.VERDICT_REQUEST_CHANGES, pb.VERDICT_NEEDS_DECISION
SUBMITTED = [("claim",), ("submit", "a")]
GATED = [*SUBMITTED, ("judge", QA, APPROVE, "a"), ("judge", SECURITY, APPROVE, "a")]


def make(ticket, move):
    match move:
        case ("claim",):
            if obstacle := gates.obstacle(ticket, "run", []):
                raise Refusal(0, obstacle)
            gates.claim(ticket, "run")
        case ("submit", commit):
            gates.submit(ticket, commit)
        case ("judge", gate, verdict, commit):
            gates.judge(ticket, pb.Judgement(gate=gate, verdict=verdict, commit=commit), "question")
        case ("block",):
            gates.block(ticket, Failure(origin=ORIGIN_INFRA))
        case ("merge", commit):
            gates.merge(ticket, commit)


def after(moves):
    ticket = pb.Ticket(state=pb.TICKET_STATE_TO_DO)
    for move in moves:
        make(ticket, move)
    return ticket


@pytest.mark.parametrize(
    ("moves", "refused"),
    [
        ([], ("submit", "a")),
        (SUBMITTED, ("judge", SECURITY, APPROVE, "a")),
        (SUBMITTED, ("judge", QA, APPROVE, "b")),
        (SUBMITTED, ("merge", "a")),
        ([*SUBMITTED, ("block",)], ("judge", QA, APPROVE, "a")),
        ([*SUBMITTED, ("judge", QA, ASK, "a")], ("judge", QA, APPROVE, "a")),
        (GATED[:3], ("judge", SECURITY, ASK, "a")),
        (GATED, ("judge", PERSON, APPROVE, "a")),
        (GATED, ("merge", "b")),
        ([*GATED, ("claim",), ("submit", "b")], ("merge", "b")),
        ([*GATED, ("merge", "a")], ("merge", "a")),
        ([*GATED, ("merge", "a")], ("claim",)),
    ],
)
def test_a_move_out_of_order_is_refused(moves, refused):
    ticket = after(moves)
    with pytest.raises(Refusal):
        make(ticket, refused)
    assert ticket == after(moves)


def test_each_gate_allows_three_corrections():
    by_qa = [("submit", "a"), ("judge", QA, REJECT, "a")]
    by_security = [("submit", "a"), ("judge", QA, APPROVE, "a"), ("judge", SECURITY, REJECT, "a")]
    corrected = [("claim",), *by_qa * 3, *by_security * 3]
    assert not after(corrected).HasField("blocked")
    assert after(corrected + by_qa).HasField("blocked")
    assert after(corrected + by_security).HasField("blocked")


commits = st.sampled_from("ab")
moves = st.one_of(
    st.sampled_from([("claim",), ("block",)]),
    st.tuples(st.sampled_from(["submit", "merge"]), commits),
    st.tuples(
        st.just("judge"),
        st.sampled_from([QA, SECURITY, PERSON]),
        st.sampled_from([APPROVE, REJECT, ASK]),
        commits,
    ),
)
whole_path = [*GATED, ("merge", "a")]


@given(st.lists(st.lists(moves, max_size=3), min_size=len(whole_path), max_size=len(whole_path)))
def test_a_ticket_is_done_only_after_both_gates_approved_its_very_commit(noise):
    ticket, made = after([]), []
    for extra, planned in zip(noise, whole_path, strict=True):
        for move in (*extra, planned):
            if ticket.state != pb.TICKET_STATE_DONE:
                with suppress(Refusal):
                    make(ticket, move)
                    made.append(move)
    if ticket.state == pb.TICKET_STATE_DONE:
        commit = ticket.commit
        approvals = [("judge", gate, APPROVE, commit) for gate in (QA, SECURITY)]
        assert made[-4:] == [("submit", commit), *approvals, ("merge", commit)]

import asyncio

import pytest

from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.metering_pb2 import BUDGET_KIND_PROJECT, BudgetSubject, GetBudgetsRequest


@pytest.fixture(scope="module")
async def backlog(stack):
    await stack.start("metering", "backlog")
    return stack.client("backlog")


@pytest.fixture
async def project(backlog, scope):
    scope.project_id = (await backlog.CreateProject(pb.CreateProjectRequest(scope=scope, name="Shop"))).id
    return scope


async def bring(backlog, scope, csv):
    upload = pb.TicketFile(content=f"Issue key,Summary,Depends on\n{csv}".encode(), filename="tickets.csv")
    return await backlog.ImportTickets(pb.ImportTicketsRequest(scope=scope, file=upload))


async def claim(backlog, scope, tickets, session_id, request_id=None):
    request = pb.ClaimTicketRequest(
        scope=scope, request_id=request_id or new_id(), candidate_ids=[ticket.id for ticket in tickets]
    )
    request.scope.session_id = session_id
    return await backlog.ClaimTicket(request)


async def test_a_new_project_has_a_budget_and_a_name_of_its_own(stack, backlog, project):
    subject = BudgetSubject(kind=BUDGET_KIND_PROJECT, id=project.project_id)
    found = await stack.client("metering").GetBudgets(GetBudgetsRequest(scope=project, subjects=[subject]))
    assert found.budgets[0].limit_micros == 20_000_000
    with pytest.raises(Refusal, match="already a project"):
        await backlog.CreateProject(pb.CreateProjectRequest(scope=project, name=" shop "))


async def test_a_typed_command_outranks_the_detected_one_even_when_empty(backlog, project):
    await backlog.UpdateProject(pb.UpdateProjectRequest(scope=project, typed=pb.Commands(setup="")))
    detected = pb.Commands(setup="npm ci", test="npm test")
    updated = await backlog.UpdateProject(pb.UpdateProjectRequest(scope=project, detected=detected))
    assert updated.commands == pb.Commands(setup="", test="npm test")


async def test_a_typed_ticket_has_its_short_id_as_its_key(backlog, project):
    (ticket,) = (await backlog.ImportTickets(pb.ImportTicketsRequest(scope=project, text="Fix it"))).tickets
    assert ticket.key == ticket.id[-8:]


async def test_importing_again_updates_and_makes_no_duplicates(backlog, project):
    first = await bring(backlog, project, "APP-1,One,\nAPP-2,Two,APP-1\n")
    second = await bring(backlog, project, "APP-2,Two again,APP-1\nAPP-3,Three,APP-9\n")
    assert (first.created, second.created) == (2, 1)
    assert (second.tickets[0].id, second.tickets[0].title) == (first.tickets[1].id, "Two again")
    assert list(second.tickets[0].depends_on) == [first.tickets[0].id]
    assert "APP-9" in second.notes[0]


async def test_a_cycle_across_imports_is_refused_by_name_and_changes_nothing(backlog, project):
    await bring(backlog, project, "APP-1,One,\nAPP-2,Two,APP-1\n")
    before = await backlog.ListTickets(pb.ListTicketsRequest(scope=project))
    with pytest.raises(Refusal, match=r"wait for each other: (One → Two → One|Two → One → Two)"):
        await bring(backlog, project, "APP-1,One,APP-2\nAPP-3,Three,\n")
    assert await backlog.ListTickets(pb.ListTicketsRequest(scope=project)) == before


async def test_claimers_at_once_never_get_the_same_ticket(backlog, project):
    tickets = (await bring(backlog, project, "".join(f"APP-{n},Ticket {n},\n" for n in range(20)))).tickets
    claims = await asyncio.gather(*(claim(backlog, project, tickets, new_id()) for _ in range(30)))
    assert sorted(each.ticket.id for each in claims if each.HasField("ticket")) == sorted(
        ticket.id for ticket in tickets
    )
    reasons = {reason.partition(".")[0] for each in claims for reason in each.obstacles.values()}
    assert reasons == {"Another run has it"}


async def test_a_repeated_request_gets_its_first_answer_and_changes_nothing(backlog, project):
    tickets = (await bring(backlog, project, "APP-1,One,\nAPP-2,Two,\n")).tickets
    claim_id = new_id()
    claimed = await claim(backlog, project, tickets, "run", claim_id)
    project.MergeFrom(common.Scope(session_id="run", ticket_id=claimed.ticket.id))
    await backlog.MoveTicket(pb.MoveTicketRequest(scope=project, request_id=new_id(), submit="a"))
    judgement = pb.Judgement(gate=pb.GATE_QA, commit="a", verdict=pb.VERDICT_REQUEST_CHANGES)
    reject = pb.MoveTicketRequest(scope=project, request_id=new_id(), judge=judgement)

    answers = await asyncio.gather(*(backlog.MoveTicket(reject) for _ in range(3)))
    assert await claim(backlog, project, tickets[1:], "run", claim_id) == claimed
    stored = await backlog.FindTicket(pb.FindTicketRequest(scope=project, reference="app-1"))
    assert answers == [stored] * 3
    assert list(stored.rejections) == [pb.GATE_QA]


async def test_a_ticket_that_its_run_let_go_of_is_blocked_and_free_for_another(backlog, project):
    tickets = (await bring(backlog, project, "APP-1,One,\n")).tickets
    project.session_id = new_id()
    await claim(backlog, project, tickets, project.session_id)
    await backlog.ReleaseTickets(pb.ReleaseTicketsRequest(scope=project))
    assert (await backlog.FindTicket(pb.FindTicketRequest(scope=project, reference="One"))).HasField(
        "blocked"
    )
    assert (await claim(backlog, project, tickets, "another")).HasField("ticket")

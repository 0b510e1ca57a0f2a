"""Runs, their reports, and what a person does to them."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import invalid
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, InProject
from tallyworks.gateway.api.failures import Failure
from tallyworks.gateway.api.fields import Money, about, enum, restricted
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectRole, ProjectScope, RunScope, TicketScope
from tallyworks.gateway.context import Gateway
from tallyworks.gateway.spend.visibility import TOTALS
from tallyworks.v1 import evidence_pb2 as evidence
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1 import log_pb2 as log
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import Empty

SessionState: Any = enum(pb.SessionState, "A session closes when its work is over.")
Outcome: Any = enum(log.Outcome, "Where a ticket of a run stands.")
TestResult: Any = enum(evidence.TestResult, "How a commit's tests compare with the base's.")
DelegationResult: Any = enum(evidence.DelegationResult, "How a delegate's part in a review ended.")


@strawberry.type(description="The size of a change against its base.")
class ChangeSize:
    files: int = about("Files added, changed or deleted.")
    insertions: int = about("Lines added.")
    deletions: int = about("Lines removed.")


@strawberry.type(description="One run of the tests by the platform. The `tests_ran` event has its log.")
class TestRun:
    commit: str = about("The commit that was tested.")
    command: str = about("The test command.")
    exit_code: int = about("The command's exit status.")
    passed: int = about("How many tests its log shows as passed.")


@strawberry.type(description="What the platform found when it tested a commit on a clean copy.")
class Evidence:
    result: TestResult = about("How the tests compare with the base's.")
    summary: str = about("The result, in words.")
    run: TestRun = about("The test run that it rests on.")
    new_failures: list[str] = about("The first 20 tests that pass on the base and not here.")
    flags: list[str] = about("Deleted tests and changed test settings.")


@strawberry.type(description="Something that a scanner found in the added lines.")
class Finding:
    scanner: str = about("The scanner that found it.")
    path: str = about("The file, from the repository's root.")
    line: int = about("The line's number in that commit.")
    message: str = about("What is wrong. It never quotes a secret.")
    blocking: bool = about("Whether it fails the gate.")
    waived: bool = about("Whether it would, had a maintainer not accepted it.")


@strawberry.type(description="The security gate's result.")
class Scan:
    findings: list[Finding] = about("What the scanners found.")
    not_scanned: list[str] = about("Files that were checked for secrets only.")


@strawberry.type(description="What became of one of the QA lead's delegates in a review.")
class Delegation:
    agent: str = about("The delegate.")
    result: DelegationResult = about("Its verdict, or that it failed or was not needed.")
    reason: str = about("Why, in words.")


@strawberry.type(description="One of a run's developers.")
class Developer:
    name: str = about("Such as `dev-store-2`. `dev` takes tickets, several at once.")
    module: str | None = about("The module that it builds.")
    ticket_ids: list[strawberry.ID] = about("What it is working on.")
    stopped: bool = about("Too many of its tickets in a row were blocked, so it waits to be rearmed.")


@strawberry.type(description="Where one ticket of a run stands.")
class TicketReport:
    ticket_id: strawberry.ID = about("The ticket that it is about.")
    title: str = about("The ticket's title.")
    outcome: Outcome = about("Where it stands in this run.")
    reason: str = about("Why it stands there, in words.")
    branch: str | None = about("Null until it is in the repository.")
    commit: str | None = about("The branch's last commit.")
    url: str | None = about("Its pull request's page, on GitHub or GitLab.")
    change: ChangeSize | None = about("Null until something has been pushed.")
    evidence: Evidence | None = about("Null until that commit has been tested.")
    review: str | None = about("The reviewer's summary.")
    scan: Scan | None = about("Null until that commit has been scanned.")
    failure: Failure | None = about("Why it is blocked.")
    question: str | None = about("What it waits to have answered.")
    developer: str | None = about("The agent that took it up last.")
    delegations: list[Delegation] = about("The QA lead's delegates, after its verdict on that commit.")
    cost_micros: Money | None = restricted(
        TOTALS, "What this run had spent on it when it last stopped working.", name="costUsd"
    )


@strawberry.type(description="Tickets worked on under one budget.")
class Run:
    id: strawberry.ID
    state: SessionState = about("Whether it is open, and else how it closed.")
    resting: bool = about("Nothing more will happen until a person acts.")
    reason: str = about("What keeps it open, or what ended it.")
    failure: Failure | None = about("Set when the run as a whole failed: its setup, repository or key.")
    tickets: list[TicketReport] = about("A report for each of its tickets.")
    model: str = about("The model given to `startRun`, or empty.")
    base: str | None = about("The commit that its tickets start from.")
    base_branch: str | None = about("The branch that they merge into.")
    created_at: Timestamp = about("When it was started.")
    by_team: bool = about("Whether its work comes from chats, and not from tickets that a person gave.")
    developers: list[Developer] = about("Who works in it.")
    budget_micros: Money | None = restricted(TOTALS, "The most that it may spend.", name="budgetUsd")
    spent_micros: Money | None = restricted(TOTALS, "What it has spent.", name="spentUsd")


@query(Run, InProject(VIEWER))
async def run(gateway: Gateway, scope: RunScope) -> pb.Run:
    """A run's report."""
    return await gateway.execution.GetRun(pb.GetRunRequest(scope=scope))


@query(Connection[Run], InProject(VIEWER))
async def runs(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[Run]:
    """A project's runs, oldest first."""
    found = await gateway.execution.ListRuns(pb.ListRunsRequest(scope=scope, page=page))
    return connection(found.runs, found.next_cursor)


@mutation(Run, InProject(DEVELOPER))
async def start_run(
    gateway: Gateway,
    scope: ProjectScope,
    role: ProjectRole,
    ticket_ids: list[strawberry.ID],
    budget_usd: Money,
    ticket_budget_usd: Money | None = None,
    model: str = "",
    bindings_first: bool = False,
) -> pb.Run:
    """Starts work on tickets. One ticket may spend a quarter of the budget, or all of it when it is alone.

    With no `model` the bindings decide; with `bindingsFirst` they decide where they give one.
    """
    request = pb.StartRunRequest(
        scope=scope,
        role=role,
        ticket_ids=ticket_ids,
        budget_micros=budget_usd,
        ticket_budget_micros=ticket_budget_usd or 0,
        choice=ModelChoice(model=model, fallback=bindings_first),
    )
    return await gateway.execution.StartRun(request)


@mutation(Run, InProject(DEVELOPER))
async def stop_run(gateway: Gateway, scope: RunScope) -> pb.Run:
    """Ends its agents' turns at once, and closes it. Their work so far goes onto their branches."""
    return await gateway.execution.StopRun(pb.StopRunRequest(scope=scope))


@mutation(Run, InProject(DEVELOPER))
async def resume_run(gateway: Gateway, scope: RunScope) -> pb.Run:
    """Goes on after a stop, an outage or a mended key, with the tickets that did not get to finish."""
    return await gateway.execution.ResumeRun(pb.ResumeRunRequest(scope=scope, resume=Empty()))


@mutation(Run, InProject(DEVELOPER))
async def rearm_run(gateway: Gateway, scope: RunScope, developer: str = "") -> pb.Run:
    """Lets a developer go on after too many blocked tickets in a row. With no name: all that have stopped."""
    return await gateway.execution.ResumeRun(pb.ResumeRunRequest(scope=scope, rearm=developer))


@mutation(Run, InProject(MAINTAINER))
async def top_up_run(gateway: Gateway, scope: RunScope, amount_usd: Money) -> pb.Run:
    """Adds to the budget, and goes on with the tickets that the money stopped."""
    if not amount_usd:
        raise invalid("A top-up must be more than zero.")
    return await gateway.execution.ResumeRun(pb.ResumeRunRequest(scope=scope, top_up_micros=amount_usd))


@mutation(int, InProject(DEVELOPER))
async def comment(gateway: Gateway, scope: TicketScope, text: str) -> int:
    """Tells a ticket's developer something. A finished branch goes back. Returns the event's number."""
    return (await gateway.execution.PostMessage(pb.PostMessageRequest(scope=scope, text=text))).number


@mutation(bool, InProject(DEVELOPER))
async def cancel_comment(gateway: Gateway, scope: TicketScope, number: int) -> bool:
    """Takes back a comment of yours that has not been read."""
    await gateway.execution.CancelMessage(pb.CancelMessageRequest(scope=scope, number=max(number, 0)))
    return True


@mutation(Run, InProject(DEVELOPER))
async def unblock_ticket(
    gateway: Gateway, scope: TicketScope, note: str = "", start_over: bool = False
) -> pb.Run:
    """Tries a blocked ticket again: from its branch, or else on a new one from the base."""
    request = pb.RetryTicketRequest(
        scope=scope, expected=log.OUTCOME_BLOCKED, note=note, start_over=start_over
    )
    return await gateway.execution.RetryTicket(request)


@mutation(Run, InProject(MAINTAINER))
async def waive_findings(gateway: Gateway, scope: TicketScope, reason: str, commit: str = "") -> pb.Run:
    """Accepts the unsafe code that blocks a ticket, while those files stay as they are, and tries it again.

    With a `commit`, only if that is still the ticket's. A secret cannot be waived.
    """
    request = pb.WaiveFindingsRequest(scope=scope, reason=reason, commit=commit)
    return await gateway.execution.WaiveFindings(request)


@mutation(Run, InProject(DEVELOPER))
async def update_branch(gateway: Gateway, scope: TicketScope) -> pb.Run:
    """Merges the base into a ready ticket's branch and gates it again. Its developer resolves conflicts."""
    return await gateway.execution.RetryTicket(pb.RetryTicketRequest(scope=scope, expected=log.OUTCOME_READY))

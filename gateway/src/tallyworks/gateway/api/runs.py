"""Runs, their reports, and what a person does to them."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, InProject
from tallyworks.gateway.api.failures import Failure
from tallyworks.gateway.api.fields import (
    Connection,
    Info,
    Money,
    about,
    connection,
    enum,
    field,
    optional,
    page,
)
from tallyworks.gateway.api.tickets import ticket_scope
from tallyworks.gateway.spend.visibility import TOTALS
from tallyworks.v1 import evidence_pb2 as evidence
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1 import log_pb2 as log
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, Empty

SessionState: Any = enum(pb.SessionState.DESCRIPTOR, "A session closes when its work is over.")
Outcome: Any = enum(log.Outcome.DESCRIPTOR, "Where a ticket of a run stands.")
TestResult: Any = enum(evidence.TestResult.DESCRIPTOR, "How a commit's tests compare with the base's.")
DelegationResult: Any = enum(evidence.DelegationResult.DESCRIPTOR, "How a delegate's part in a review ended.")
RunId = strawberry.ID | None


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
    module = optional("module", str, "The module that it builds.")
    task_ids: list[strawberry.ID] = about("What it is working on.", name="ticketIds")
    stopped: bool = about("Too many of its tickets in a row were blocked, so it waits to be rearmed.")


@strawberry.type(description="Where one ticket of a run stands.")
class TicketReport:
    task_id: strawberry.ID = about("The ticket that it is about.", name="ticketId")
    title: str = about("The ticket's title.")
    outcome: Outcome = about("Where it stands in this run.")
    reason: str = about("Why it stands there, in words.")
    branch = optional("branch", str, "Null until it is in the repository.")
    commit = optional("commit", str, "The branch's last commit.")
    url = optional("url", str, "Its pull request's page, on GitHub or GitLab.")
    change = optional("change", ChangeSize, "Null until something has been pushed.")
    evidence = optional("evidence", Evidence, "Null until that commit has been tested.")
    review = optional("review", str, "The reviewer's summary.")
    scan = optional("scan", Scan, "Null until that commit has been scanned.")
    failure = optional("failure", Failure, "Why it is blocked.")
    question = optional("question", str, "What it waits to have answered.")
    developer = optional("developer", str, "The agent that took it up last.")
    delegations: list[Delegation] = about("The QA lead's delegates, after its verdict on that commit.")

    @field(Money | None, TOTALS)
    @staticmethod
    async def cost_usd(root: strawberry.Parent[log.TicketReport]) -> int:
        """What this run had spent on it when it last stopped working."""
        return root.cost_micros


@strawberry.type(description="Tickets worked on under one budget.")
class Run:
    id: strawberry.ID
    state: SessionState = about("Whether it is open, and else how it closed.")
    resting: bool = about("Nothing more will happen until a person acts.")
    reason: str = about("What keeps it open, or what ended it.")
    failure = optional(
        "failure", Failure, "Set when the run as a whole failed: its setup, repository or key."
    )
    tickets: list[TicketReport] = about("A report for each of its tickets.")
    model: str = about("The model given to `startRun`, or empty.")
    base = optional("base", str, "The commit that its tickets start from.")
    base_branch = optional("base_branch", str, "The branch that they merge into.")
    created_at: Timestamp = about("When it was started.")
    by_team: bool = about("Whether its work comes from chats, and not from tickets that a person gave.")
    developers: list[Developer] = about("Who works in it.")

    @field(Money | None, TOTALS)
    @staticmethod
    async def budget_usd(root: strawberry.Parent[pb.Run]) -> int:
        """The most that it may spend."""
        return root.budget_micros

    @field(Money | None, TOTALS)
    @staticmethod
    async def spent_usd(root: strawberry.Parent[pb.Run]) -> int:
        """What it has spent."""
        return root.spent_micros


@field(Run, InProject(VIEWER))
async def run(info: Info, project_id: strawberry.ID, run_id: RunId = None) -> pb.Run:
    """A run's report. Here and elsewhere, no `runId` means the project's latest run."""
    request = pb.GetRunRequest(scope=info.context.scope(project_id, run_id or ""))
    return await info.context.gateway.execution.GetRun(request)


@field(Connection[Run], InProject(VIEWER))
async def runs(
    info: Info, project_id: strawberry.ID, first: int = 20, after: str | None = None
) -> Connection[Run]:
    """A project's runs, oldest first."""
    request = pb.ListRunsRequest(scope=info.context.scope(project_id), page=page(first, after))
    found = await info.context.gateway.execution.ListRuns(request)
    return connection(found.runs, found.next_cursor)


@field(Run, InProject(DEVELOPER))
async def start_run(
    info: Info,
    project_id: strawberry.ID,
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
        scope=info.context.scope(project_id),
        role=info.context.role_in(project_id),
        task_ids=ticket_ids,
        budget_micros=budget_usd,
        ticket_budget_micros=ticket_budget_usd or 0,
        choice=ModelChoice(model=model, fallback=bindings_first),
    )
    return await info.context.gateway.execution.StartRun(request)


@field(Run, InProject(DEVELOPER))
async def stop_run(info: Info, project_id: strawberry.ID, run_id: RunId = None) -> pb.Run:
    """Ends its agents' turns at once. Their work so far goes onto their branches."""
    request = pb.StopRunRequest(scope=info.context.scope(project_id, run_id or ""))
    return await info.context.gateway.execution.StopRun(request)


async def _resume(info: Info, project_id: str, run_id: RunId, request: pb.ResumeRunRequest) -> pb.Run:
    request.scope.CopyFrom(info.context.scope(project_id, run_id or ""))
    return await info.context.gateway.execution.ResumeRun(request)


@field(Run, InProject(DEVELOPER))
async def resume_run(info: Info, project_id: strawberry.ID, run_id: RunId = None) -> pb.Run:
    """Goes on after a stop, an outage or a mended key, with the tickets that did not get to finish."""
    return await _resume(info, project_id, run_id, pb.ResumeRunRequest(resume=Empty()))


@field(Run, InProject(DEVELOPER))
async def rearm_run(
    info: Info, project_id: strawberry.ID, run_id: RunId = None, developer: str = ""
) -> pb.Run:
    """Lets a developer go on after too many blocked tickets in a row. With no name: all that have stopped."""
    return await _resume(info, project_id, run_id, pb.ResumeRunRequest(rearm=developer))


@field(Run, InProject(MAINTAINER))
async def top_up_run(
    info: Info, project_id: strawberry.ID, amount_usd: Money, run_id: RunId = None
) -> pb.Run:
    """Adds to the budget, and goes on with the tickets that the money stopped."""
    if not amount_usd:
        raise Refusal(ERROR_CODE_INVALID, "A top-up must be more than zero.")
    return await _resume(info, project_id, run_id, pb.ResumeRunRequest(top_up_micros=amount_usd))


@field(int, InProject(DEVELOPER))
async def comment(info: Info, project_id: strawberry.ID, ticket: str, text: str) -> int:
    """Tells a ticket's developer something. A finished branch goes back. Returns the event's number."""
    request = pb.PostMessageRequest(scope=await ticket_scope(info, project_id, ticket), text=text)
    return (await info.context.gateway.execution.PostMessage(request)).number


@field(bool, InProject(DEVELOPER))
async def cancel_comment(info: Info, project_id: strawberry.ID, ticket: str, number: int) -> bool:
    """Takes back a comment of yours that has not been read."""
    request = pb.CancelMessageRequest(
        scope=await ticket_scope(info, project_id, ticket), number=max(number, 0)
    )
    await info.context.gateway.execution.CancelMessage(request)
    return True


@field(Run, InProject(DEVELOPER))
async def unblock_ticket(
    info: Info, project_id: strawberry.ID, ticket: str, note: str = "", start_over: bool = False
) -> pb.Run:
    """Tries a blocked ticket again: from its branch, or else on a new one from the base."""
    scope = await ticket_scope(info, project_id, ticket)
    request = pb.RetryTaskRequest(scope=scope, expected=log.OUTCOME_BLOCKED, note=note, start_over=start_over)
    return await info.context.gateway.execution.RetryTask(request)


@field(Run, InProject(DEVELOPER))
async def update_branch(info: Info, project_id: strawberry.ID, ticket: str) -> pb.Run:
    """Merges the base into a ready ticket's branch and gates it again. Its developer resolves conflicts."""
    request = pb.RetryTaskRequest(
        scope=await ticket_scope(info, project_id, ticket), expected=log.OUTCOME_READY
    )
    return await info.context.gateway.execution.RetryTask(request)


QUERIES = [run, runs]
MUTATIONS = [
    start_run,
    stop_run,
    resume_run,
    rearm_run,
    top_up_run,
    comment,
    cancel_comment,
    unblock_ticket,
    update_branch,
]

"""Tickets, the gates that they pass, and the questions that they raise."""

from enum import IntEnum
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry.scalars import Base64

from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject, SignedIn
from tallyworks.gateway.api.failures import Failure
from tallyworks.gateway.api.fields import Connection, Info, about, connection, enum, field, optional, page
from tallyworks.gateway.api.provenance import named
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, Scope
from tallyworks.v1.planning_pb2 import AnswerFormRequest

TicketState: Any = enum(pb.TaskState.DESCRIPTOR, "How far a ticket has come.", name="TicketState")
Gate: Any = enum(pb.Gate.DESCRIPTOR, "A check between a pushed branch and its merge.")


@strawberry.enum(description="A change to the product, its container and CI files, or one document.")
class TicketKind(IntEnum):
    CHANGE = pb.TASK_KIND_UNSPECIFIED
    INFRA = pb.TASK_KIND_INFRA
    DOCUMENT = pb.TASK_KIND_DOCUMENT


@strawberry.enum(description="What sort of answer a question expects.")
class QuestionKind(IntEnum):
    TEXT = pb.QUESTION_KIND_UNSPECIFIED
    LONG_TEXT = pb.QUESTION_KIND_LONG_TEXT
    CHOICE = pb.QUESTION_KIND_CHOICE


@strawberry.type(description="A piece of work that ends in one branch.")
class Ticket:
    id: strawberry.ID
    key: str = about("The tracker's key, one derived from the title, or T1, T2 and so on if it was planned.")
    title: str = about("One line that names the work.")
    description: str = about("What the developer is asked to do.")
    depends_on: list[strawberry.ID] = about("The tickets that it builds on.")
    state: TicketState = about("How far it has come.")
    gate = optional("gate", Gate, "The gate that it is at, while it is in review.")
    blocked = optional("blocked", Failure, "Why it is blocked, if it is.")
    branch = optional("branch", str, "Null until work on it has begun.")
    run_id = optional("session_id", strawberry.ID, "The run that took it up last.")
    kind: TicketKind = about("What sort of work it is.")
    first_in_module: bool = about("It builds its module's skeleton, so the module's other tasks wait for it.")
    archived: bool = about("Its story was archived, or was edited to do without it.")
    story_id = optional("story_id", strawberry.ID, "The story that it is a task of, if any.")
    module = optional("module", str, "The module that it belongs to, if any.")
    path = optional("path", str, "A document's place in the repository.")
    started_at = optional("started_at", Timestamp, "When it was first taken up.")
    merged_at = optional("merged_at", Timestamp, "When it was merged.")


@strawberry.input(description="Markdown, CSV, JSON, or one ticket a line.")
class TicketFile:
    content: Base64 = about("The file's bytes.")
    filename: str = about("A hint at its format.", default="")
    title_column: str = about("Needed if the column's name is unusual.", default="")
    encoding: str = about("UTF-8 by default.", default="")


@strawberry.type(description="The result of an import.")
class Import:
    tasks: list[Ticket] = about("New and known, in the file's order.", name="tickets")
    created: int = about("How many of the tickets are new.")
    finished: int = about("Rows skipped as done, closed or cancelled.")
    notes: list[str] = about("What to know about how the file was read.")


@strawberry.type(description="One step of the pipeline.")
class GateInfo:
    gate: Gate = about("The value that `Ticket.gate` has at this step.")
    name: str = about("What people call it.")
    blocking: bool = about("Whether a ticket must pass it to go on.")
    human: bool = about("Whether a person decides it.")
    evidence: str = about("The type of the event that is its evidence.")


@strawberry.type(description="Something that only a person can decide.")
class Question:
    id: strawberry.ID
    key: str = about("Q1, Q2 and so on.")
    task_id = optional(
        "task_id", strawberry.ID, "The ticket whose gate waits for the answer.", name="ticketId"
    )
    form_id = optional("form_id", strawberry.ID, "The form that it is part of. Null for a gate's question.")
    session_id = optional("session_id", strawberry.ID, "The session in which it was asked.")
    agent = optional("agent", str, "The agent that asked.")
    kind: QuestionKind = about("What sort of answer it expects.")
    options: list[str] = about("For a choice. An answer in other words is taken too.")
    affects: list[str] = about("The keys of the rules, stories and tasks that it concerns.")
    text: str = about("What is asked.")
    suggestion: str = about("What an empty answer stands for.")
    answer = optional("answer", str, "Null while it is open.")
    answered_by = strawberry.field(
        lambda root: named(root.answered_by) if root.HasField("answered_by") else None,
        graphql_type=str | None,
        description="`user:ID`. Null while it is open.",
    )


@strawberry.input(description="The answer to one question of a form.")
class AnswerInput:
    question: strawberry.ID = about("Its id or key.")
    answer: str = about("Empty takes the suggestion.", default="")


async def _find(info: Info, project_id: str, reference: str) -> pb.Task:
    request = pb.FindTaskRequest(scope=info.context.scope(project_id), reference=reference)
    return await info.context.gateway.backlog.FindTask(request)


async def ticket_scope(info: Info, project_id: str, reference: str) -> Scope:
    """The scope of a ticket, in the run that took it up last."""
    task = await _find(info, project_id, reference)
    return info.context.scope(project_id, task.session_id, task.id)


@field(Ticket, InProject(VIEWER))
async def ticket(info: Info, project_id: strawberry.ID, ticket: str) -> pb.Task:
    """One ticket, by its id, the last 8 characters of that, its key, its branch or its title."""
    return await _find(info, project_id, ticket)


@field(Connection[Ticket], InProject(VIEWER))
async def tickets(
    info: Info, project_id: strawberry.ID, under_way: bool = False, first: int = 50, after: str | None = None
) -> Connection[Ticket]:
    """A project's tickets, oldest first. `underWay` keeps those that were taken up and are not done."""
    scope = info.context.scope(project_id)
    request = pb.ListTasksRequest(scope=scope, page=page(first, after), under_way=under_way)
    found = await info.context.gateway.backlog.ListTasks(request)
    return connection(found.tasks, found.next_cursor)


@field(list[GateInfo], SignedIn())
async def gates(info: Info) -> list[pb.GateInfo]:
    """The gates, in order: at most one for each value of `Gate`."""
    return list((await info.context.gateway.backlog.ListGates(pb.ListGatesRequest())).gates)


@field(Connection[Question], InProject(VIEWER))
async def questions(
    info: Info,
    project_id: strawberry.ID,
    open_only: bool = True,
    form_id: strawberry.ID | None = None,
    first: int = 50,
    after: str | None = None,
) -> Connection[Question]:
    """A project's questions, oldest first."""
    scope = info.context.scope(project_id)
    request = pb.ListQuestionsRequest(
        scope=scope, page=page(first, after), open_only=open_only, form_id=form_id or ""
    )
    found = await info.context.gateway.backlog.ListQuestions(request)
    return connection(found.questions, found.next_cursor)


@field(Import, InProject(DEVELOPER))
async def import_tickets(
    info: Info, project_id: strawberry.ID, text: str | None = None, file: TicketFile | None = None
) -> pb.ImportTicketsResponse:
    """Makes one ticket of a text, or many of a file. Importing a file again makes no duplicates."""
    request = pb.ImportTicketsRequest(scope=info.context.scope(project_id))
    if file and text is None:
        request.file.CopyFrom(pb.TicketUpload(**vars(file)))
    elif text is not None and not file:
        request.text = text
    else:
        raise Refusal(ERROR_CODE_INVALID, "Give either a text or a file.")
    return await info.context.gateway.backlog.ImportTickets(request)


@field(Question, InProject(DEVELOPER))
async def answer_question(
    info: Info, project_id: strawberry.ID, id: strawberry.ID, answer: str = ""
) -> pb.Question:
    """Answers once, by id or key, and resumes what waited. An empty answer takes the suggestion."""
    request = pb.AnswerQuestionRequest(scope=info.context.scope(project_id), question_id=id, answer=answer)
    return await info.context.gateway.backlog.AnswerQuestion(request)


@field(list[Question], InProject(DEVELOPER))
async def answer_form(
    info: Info, project_id: strawberry.ID, form_id: strawberry.ID, answers: list[AnswerInput]
) -> list[pb.Question]:
    """Answers every open question of a form, or none. One that is left out takes its suggestion."""
    given: dict[str, str] = {each.question: each.answer for each in answers}
    request = AnswerFormRequest(scope=info.context.scope(project_id), form_id=form_id, answers=given)
    return list((await info.context.gateway.planning.AnswerForm(request)).questions)


QUERIES = [ticket, tickets, gates, questions]
MUTATIONS = [import_tickets, answer_question, answer_form]

"""Tickets, the gates that they pass, and the questions that they raise."""

from enum import IntEnum
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry.scalars import Base64

from tallyworks.core.errors import invalid
from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject, SignedIn
from tallyworks.gateway.api.failures import Failure
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.provenance import named
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectScope, TicketName
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.forms_pb2 import AnswerFormRequest

TicketState: Any = enum(pb.TicketState, "How far a ticket has come.")
Gate: Any = enum(pb.Gate, "A check between a pushed branch and its merge.")


@strawberry.enum(description="A change to the product, its container and CI files, or one document.")
class TicketKind(IntEnum):
    CHANGE = pb.TICKET_KIND_UNSPECIFIED
    INFRA = pb.TICKET_KIND_INFRA
    DOCUMENT = pb.TICKET_KIND_DOCUMENT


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
    gate: Gate | None = about("The gate that it is at, while it is in review.")
    blocked: Failure | None = about("Why it is blocked, if it is.")
    branch: str | None = about("Null until work on it has begun.")
    run_id: strawberry.ID | None = about("The run that took it up last.")
    kind: TicketKind = about("What sort of work it is.")
    first_in_module: bool = about(
        "It builds its module's skeleton, so the module's other tickets wait for it."
    )
    archived: bool = about("Its story was archived, or was edited to do without it.")
    story_id: strawberry.ID | None = about("The story that it is a ticket of, if any.")
    module: str | None = about("The module that it belongs to, if any.")
    path: str | None = about("A document's place in the repository.")
    started_at: Timestamp | None = about("When it was first taken up.")
    merged_at: Timestamp | None = about("When it was merged.")


@strawberry.input(description="Markdown, CSV, JSON, or one ticket a line.")
class TicketFile:
    content: Base64 = about("The file's bytes.")
    filename: str = about("A hint at its format.", default="")
    title_column: str = about("Needed if the column's name is unusual.", default="")
    encoding: str = about("UTF-8 by default.", default="")


@strawberry.type(description="The result of an import.")
class Import:
    tickets: list[Ticket] = about("New and known, in the file's order.")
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
    ticket_id: strawberry.ID | None = about("The ticket whose gate waits for the answer.")
    form_id: strawberry.ID | None = about("The form that it is part of. Null for a gate's question.")
    session_id: strawberry.ID | None = about("The session in which it was asked.")
    agent: str | None = about("The agent that asked.")
    kind: QuestionKind = about("What sort of answer it expects.")
    options: list[str] = about("For a choice. An answer in other words is taken too.")
    affects: list[str] = about("The keys of the rules, stories and tickets that it concerns.")
    text: str = about("What is asked.")
    suggestion: str = about("What an empty answer stands for.")
    answer: str | None = about("Null while it is open.")
    answered_by = strawberry.field(
        lambda root: named(root.answered_by) if root.HasField("answered_by") else None,
        graphql_type=str | None,
        description="`user:ID`. Null while it is open.",
    )


@strawberry.input(description="The answer to one question of a form.")
class AnswerInput:
    question: strawberry.ID = about("Its id or key.")
    answer: str = about("Empty takes the suggestion.", default="")


@query(Ticket, InProject(VIEWER))
async def ticket(gateway: Gateway, scope: ProjectScope, ticket: TicketName) -> pb.Ticket:
    """One ticket."""
    return await gateway.backlog.FindTicket(pb.FindTicketRequest(scope=scope, reference=ticket))


@query(Connection[Ticket], InProject(VIEWER))
async def tickets(
    gateway: Gateway, scope: ProjectScope, page: Paging, under_way: bool = False
) -> Connection[Ticket]:
    """A project's tickets, oldest first. `underWay` keeps those that were taken up and are not done."""
    found = await gateway.backlog.ListTickets(
        pb.ListTicketsRequest(scope=scope, page=page, under_way=under_way)
    )
    return connection(found.tickets, found.next_cursor)


@query(list[GateInfo], SignedIn())
async def gates(gateway: Gateway) -> list[pb.GateInfo]:
    """The gates, in order: at most one for each value of `Gate`."""
    return list((await gateway.backlog.ListGates(pb.ListGatesRequest())).gates)


@query(Connection[Question], InProject(VIEWER))
async def questions(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    open_only: bool = True,
    form_id: strawberry.ID | None = None,
) -> Connection[Question]:
    """A project's questions, oldest first."""
    request = pb.ListQuestionsRequest(scope=scope, page=page, open_only=open_only, form_id=form_id or "")
    found = await gateway.backlog.ListQuestions(request)
    return connection(found.questions, found.next_cursor)


@mutation(Import, InProject(DEVELOPER))
async def import_tickets(
    gateway: Gateway, scope: ProjectScope, text: str | None = None, file: TicketFile | None = None
) -> pb.ImportTicketsResponse:
    """Makes one ticket of a text, or many of a file. Importing a file again makes no duplicates."""
    request = pb.ImportTicketsRequest(scope=scope)
    if file and text is None:
        request.file.CopyFrom(pb.TicketFile(**vars(file)))
    elif text is not None and not file:
        request.text = text
    else:
        raise invalid("Give either a text or a file.")
    return await gateway.backlog.ImportTickets(request)


@mutation(Question, InProject(DEVELOPER))
async def answer_question(
    gateway: Gateway, scope: ProjectScope, id: strawberry.ID, answer: str = ""
) -> pb.Question:
    """Answers once, by id or key, and resumes what waited. An empty answer takes the suggestion."""
    request = pb.AnswerQuestionRequest(scope=scope, question_id=id, answer=answer)
    return await gateway.backlog.AnswerQuestion(request)


@mutation(list[Question], InProject(DEVELOPER))
async def answer_form(
    gateway: Gateway, scope: ProjectScope, form_id: strawberry.ID, answers: list[AnswerInput]
) -> list[pb.Question]:
    """Answers every open question of a form, or none. One that is left out takes its suggestion."""
    given: dict[str, str] = {each.question: each.answer for each in answers}
    request = AnswerFormRequest(scope=scope, form_id=form_id, answers=given)
    return list((await gateway.planning.AnswerForm(request)).questions)

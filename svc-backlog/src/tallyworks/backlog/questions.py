"""Questions for a person, from a gate or in a form. An answer is a decision, which outranks requirements."""

from collections.abc import Sequence

from tallyworks.backlog import checks
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import count, current, newest, questions, tickets
from tallyworks.core.database import Queries
from tallyworks.core.errors import conflict, invalid
from tallyworks.core.records import Condition
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.forms_pb2 import FormAnswered

LATEST = 10
MAX_ANSWER = 1500


def unanswered(project_id: str) -> Condition:
    return current(questions, project_id) & questions.c.answer.is_(None)


async def record(change: Change, question: pb.Question) -> None:
    question.project_id = change.project.id
    question.session_id = change.scope.session_id
    question.key = await change.key("Q")
    question.agent = change.scope.actor.id if change.by_agent else ""
    question.folded_text = checks.folded(question.text)
    await questions.add(change.tx, question)
    await change.announce(f"Asked {question.key}: {checks.cut(question.text, 300)}")


async def ask_at_gate(change: Change, ticket: pb.Ticket, judgement: pb.Judgement) -> None:
    question = pb.Question(
        id=ticket.question_id,
        ticket_id=ticket.id,
        text=judgement.question.replace("\0", ""),
        suggestion=checks.cut(judgement.suggestion.replace("\0", ""), MAX_ANSWER),
        affects=[ticket.key],
    )
    await record(change, question)


async def decisions(db: Queries, project_id: str, touching: Sequence[str] = ()) -> list[pb.Question]:
    """The latest, with those that affect any of these keys first."""
    answered = questions.table.select().where(current(questions, project_id), questions.c.answer.is_not(None))
    ordered = answered.order_by(questions.c.affects.overlap(list(touching)).desc(), questions.c.id.desc())
    return await questions.fetch(db, ordered.limit(LATEST))


async def latest_open(db: Queries, project_id: str) -> list[pb.Question]:
    return await newest(db, questions, LATEST, unanswered(project_id))


async def still_open(db: Queries, project_id: str) -> list[str]:
    """As warnings."""
    found = await latest_open(db, project_id)
    warnings = [f"{each.key} is still open: {checks.cut(each.text, 200)}" for each in found]
    if len(found) == LATEST and (total := await count(db, questions, unanswered(project_id))) > LATEST:
        warnings.append(f"{total:,} questions are open in all.")
    return warnings


async def cited(db: Queries, project_id: str, reference: str) -> pb.Question:
    name = reference.strip()
    named = (
        (questions.c.id == name)
        | (questions.c.key == name.upper())
        | (questions.c.folded_text == checks.folded(name))
    )
    if question := await questions.find(db, current(questions, project_id), named):
        return question
    known = [*await latest_open(db, project_id), *await decisions(db, project_id)]
    names = ", ".join(f"{each.key} {checks.cut(each.text, 50)!r}" for each in known)
    raise checks.unknown("question", name, f"The latest are {names}." if known else "None has been asked.")


async def search(db: Queries, request: pb.ListQuestionsRequest) -> pb.ListQuestionsResponse:
    project_id = request.scope.project_id
    where = [unanswered(project_id) if request.open_only else current(questions, project_id)]
    if request.form_id:
        where.append(questions.c.form_id == request.form_id)
    found, next_cursor = await questions.page(db, request.page, *where)
    return pb.ListQuestionsResponse(questions=found, next_cursor=next_cursor)


def as_option(question: pb.Question, words: str) -> str | None:
    return next((each for each in question.options if checks.folded(each) == checks.folded(words)), None)


async def decide(change: Change, question: pb.Question, words: str) -> None:
    """A person may answer a choice in their own words, as none of a model's options need be right."""
    if question.HasField("answer"):
        raise conflict(f"{question.key} has been answered: {question.answer}")
    words = checks.text(f"The answer to {question.key}", words, MAX_ANSWER, least=0) or question.suggestion
    if not words:
        raise invalid(f"{question.key} has no suggested answer. Write one.")
    question.answer = as_option(question, words) or words
    question.answered_by.CopyFrom(change.scope.actor)
    await questions.save(change.tx, question)
    await change.announce(f"Answered {question.key}: {checks.cut(question.answer, 300)}")


async def of_form(db: Queries, project_id: str, form_id: str) -> list[pb.Question]:
    return await questions.all(db, current(questions, project_id), questions.c.form_id == form_id)


async def close_form(change: Change, form: Sequence[pb.Question]) -> None:
    """Tells the agent that asked, if no question of the form is left open."""
    if all(question.HasField("answer") for question in form):
        event = FormAnswered(form_id=form[0].form_id, scope=change.scope, agent=form[0].agent, questions=form)
        event.scope.session_id = form[0].session_id
        await change.tx.publish(event, change.project.id)


async def answer(change: Change, request: pb.AnswerQuestionRequest) -> pb.Question:
    tx, project_id = change.tx, change.project.id
    question = await cited(tx, project_id, request.question_id)
    await decide(change, question, request.answer)
    if question.form_id:
        await close_form(change, await of_form(tx, project_id, question.form_id))
        return question
    ticket = await tickets.get(tx, tickets.c.id == question.ticket_id)
    if ticket.question_id == question.id:
        ticket.question_id = ""
        await tickets.save(tx, ticket)
        await tx.publish(pb.QuestionAnswered(question=question), project_id)
    return question

"""Forms: questions that an agent asks together, and whose answers reach it together."""

from collections.abc import Sequence

from tallyworks.backlog import checks, questions, references, tables
from tallyworks.backlog.changes import Change
from tallyworks.core.errors import conflict, invalid, not_found
from tallyworks.core.names import new_id
from tallyworks.v1 import forms_pb2 as pb
from tallyworks.v1.backlog_pb2 import QUESTION_KIND_CHOICE, Question

MAX_QUESTIONS = 10
MAX_TEXT = 1000
MAX_OPTIONS = 12
MAX_AFFECTED = 20


def checked(place: int, draft: Question) -> Question:
    suggestion = f"The suggested answer to question {place}"
    question = Question(
        text=checks.text(f"Question {place}", draft.text, MAX_TEXT),
        suggestion=checks.text(suggestion, draft.suggestion, questions.MAX_ANSWER, least=0),
        kind=QUESTION_KIND_CHOICE if draft.options else draft.kind,
    )
    checks.amount(f"things that question {place} affects", draft.affects, MAX_AFFECTED)
    if question.kind == QUESTION_KIND_CHOICE:
        checks.amount(f"options in question {place}", draft.options, MAX_OPTIONS, least=2)
        question.options.extend(checks.line(f"An option of question {place}", each) for each in draft.options)
        checks.distinct("options", question.options)
        option = questions.as_option(question, question.suggestion)
        if question.suggestion and not option:
            raise invalid(f"{suggestion} must be one of its options: {' | '.join(question.options)}")
        question.suggestion = option or ""
    return question


async def _affected(change: Change, names: Sequence[str]) -> list[str]:
    tx, project_id = change.tx, change.project.id
    rules = await references.index(tx, tables.rules, project_id, names)
    stories = await references.index(tx, tables.stories, project_id, names)
    tickets = await references.index(tx, tables.tickets, project_id, names)
    keys = []
    for name in names:
        found = rules.find(name) or stories.find(name) or tickets.find(name)
        if found is None:
            valid = await references.choices(tx, project_id, tables.rules, tables.stories, tables.tickets)
            raise checks.unknown("rule, story or ticket", name, valid)
        keys.append(found.key)
    return list(dict.fromkeys(keys))


async def ask(change: Change, request: pb.AskQuestionsRequest) -> pb.Form:
    checks.amount("questions in a form", request.questions, MAX_QUESTIONS, least=1)
    drafts = [checked(place, draft) for place, draft in enumerate(request.questions, 1)]
    checks.distinct("questions", (question.text for question in drafts))
    stored, response = tables.questions, pb.Form()
    for question, asked in zip(drafts, request.questions, strict=True):
        same_words = stored.c.folded_text == checks.folded(question.text)
        earlier = await stored.find(change.tx, tables.current(stored, change.project.id), same_words)
        if earlier is None:
            question.form_id = response.form_id = response.form_id or new_id()
            question.id = new_id()
            question.affects[:] = await _affected(change, asked.affects)
            await questions.record(change, question)
        response.questions.append(earlier or question)
    return response


async def answer(change: Change, request: pb.AnswerFormRequest) -> pb.Form:
    """A question that is left out takes its suggestion."""
    form = await questions.of_form(change.tx, change.project.id, request.form_id) if request.form_id else []
    if not form:
        raise not_found("form")
    if all(question.HasField("answer") for question in form):
        raise conflict("That form has been answered.")
    names = {name.lower(): question.id for question in form for name in (question.id, question.key)}
    for name in request.answers:
        if name.lower() not in names:
            valid = f"Its questions are {checks.listed([question.key for question in form])}."
            raise checks.unknown("question in this form named", name, valid)
    given = {names[name.lower()]: words for name, words in request.answers.items()}
    for question in form:
        words = given.get(question.id, "")
        if not question.HasField("answer") or words.strip() not in ("", question.answer):
            await questions.decide(change, question, words)
    await questions.close_form(change, form)
    return pb.Form(form_id=request.form_id, questions=form)

"""Questions for a person. An answer is a decision, which outranks the ticket."""

from tallyworks.backlog.tables import questions, tasks
from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT, ERROR_CODE_INVALID

DECISIONS_IN_CONTEXT = 10


async def ask(db: Queries, task: pb.Task, judgement: pb.Judgement) -> None:
    question = pb.Question(
        id=task.question_id,
        project_id=task.project_id,
        session_id=task.session_id,
        task_id=task.id,
        text=judgement.question,
        suggestion=judgement.suggestion,
    )
    await questions.add(db, question)


async def decisions(db: Queries, task: pb.Task) -> list[pb.Question]:
    answered = questions.table.select().where(
        questions.c.project_id == task.project_id, questions.c.answer.is_not(None)
    )
    ordered = answered.order_by((questions.c.task_id == task.id).desc(), questions.c.id.desc())
    return await questions.fetch(db, ordered.limit(DECISIONS_IN_CONTEXT))


async def search(db: Database, request: pb.ListQuestionsRequest) -> pb.ListQuestionsResponse:
    where = [questions.c.project_id == request.scope.project_id]
    if request.open_only:
        where.append(questions.c.answer.is_(None))
    found, next_cursor = await questions.page(db, request.page, *where)
    return pb.ListQuestionsResponse(questions=found, next_cursor=next_cursor)


async def answer(db: Database, request: pb.AnswerQuestionRequest) -> pb.Question:
    async with db.transaction() as tx:
        in_project = questions.c.project_id == request.scope.project_id
        question = await questions.get(tx, in_project, questions.c.id == request.question_id, lock=True)
        if question.HasField("answer"):
            raise Refusal(ERROR_CODE_CONFLICT, f"That question has been answered: {question.answer}")
        question.answer = request.answer.strip() or question.suggestion
        if not question.answer:
            raise Refusal(ERROR_CODE_INVALID, "That question has no suggested answer. Write one.")
        question.answered_by.CopyFrom(request.scope.actor)
        await questions.save(tx, question)

        task = await tasks.get(tx, tasks.c.id == question.task_id, lock=True)
        if task.question_id == question.id:
            task.question_id = ""
            await tasks.save(tx, task)
            await tx.publish(pb.QuestionAnswered(question=question), question.project_id)
    return question

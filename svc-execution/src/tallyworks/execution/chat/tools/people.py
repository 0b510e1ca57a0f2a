"""The tools that turn to the person."""

from typing import Annotated, Literal

from pydantic import Field

from tallyworks.execution.chat import handoffs
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.text import listed
from tallyworks.execution.tools.base import Arguments, Tool, Words, ending, failed
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1.forms_pb2 import AskQuestionsRequest
from tallyworks.v1.log_pb2 import FormAsked, ToolReturned

_KINDS = {
    "text": backlog.QUESTION_KIND_UNSPECIFIED,
    "long_text": backlog.QUESTION_KIND_LONG_TEXT,
    "choice": backlog.QUESTION_KIND_CHOICE,
}


class Question(Arguments):
    text: Words
    kind: Literal["text", "long_text", "choice"] = "text"
    options: Annotated[tuple[Words, ...], Field(description="For a choice.")] = ()
    suggestion: Annotated[Words, Field(description="The answer that you would give.")]
    affects: Annotated[
        tuple[Words, ...], Field(description="Keys of existing rules, stories or tickets.")
    ] = ()


class AskForm(Tool):
    """Ask the person `questions` in one form, which ends your turn. The answers come back as one message,
    and are kept as decisions that the whole team sees."""

    name = "ask_form"
    ends_turn = True

    questions: Annotated[list[Question], Field(min_length=1, max_length=10)]

    async def run(self, desk: Desk) -> ToolReturned:
        questions = [
            backlog.Question(**each.model_dump(exclude={"kind"}), kind=_KINDS[each.kind])
            for each in self.questions
        ]
        request = AskQuestionsRequest(scope=desk.scope, request_id=desk.request_id, questions=questions)
        asked = await desk.services.planning.AskQuestions(request)
        earlier = listed(
            "Asked before:",
            (
                f"{each.key} {each.text} → {each.answer or 'no answer yet'}"
                for each in asked.questions
                if not asked.form_id or each.form_id != asked.form_id
            ),
        )
        if not asked.form_id:
            return ToolReturned(text=earlier)
        new = [each for each in asked.questions if each.form_id == asked.form_id]
        desk.beside.append(FormAsked(form_id=asked.form_id, questions=new))
        return ending(f"Asked {', '.join(each.key for each in new)}. {earlier}".strip())


class OfferHandoff(Tool):
    """Offer to hand over, which ends your turn. The person accepts, or writes back. `summary` tells them and
    the next agent what you did and what is open. That agent gets the project's records, not this chat."""

    name = "offer_handoff"
    ends_turn = True

    summary: Words
    to: Annotated[str, Field(description="Only if it is not the usual next agent.")] = ""

    async def run(self, desk: Desk) -> ToolReturned:
        targets = desk.agent.hands_to
        target = self.to or targets[0]
        if target not in targets:
            return failed(f"You can hand over to: {', '.join(targets)}.")
        if lack := handoffs.lacking(desk.agent.name, await desk.overview(), proved=desk.chat.proved):
            return failed(f"Not offered. {lack}")
        is_new = await handoffs.offer(desk, target, self.summary)
        return ending(f"Offered to {target}." if is_new else f"Already offered to {target}.")

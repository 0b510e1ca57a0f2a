"""The tools with which a ticket's agents end a turn, or pass it on."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tallyworks.execution.tools.base import Bench, Tool, Words, failed
from tallyworks.v1.backlog_pb2 import GATE_QA, VERDICT_APPROVE, Judgement, Verdict
from tallyworks.v1.common_pb2 import ORIGIN_MODEL, Failure
from tallyworks.v1.log_pb2 import Conclusion, ToolReturned


class ReportDone(Tool):
    """Hand in the finished work. `summary` becomes the commit's body: what changed, and why."""

    name = "report_done"
    ends_turn = True

    summary: Words

    async def run(self, bench: Bench) -> ToolReturned:
        return ToolReturned(text="Handed in.", conclusion=Conclusion(done=self.summary))


class ReportBlocked(Tool):
    """Give up. `reason` tells a person what is in the way and what they could do. Your work is kept."""

    name = "report_blocked"
    ends_turn = True

    reason: Words

    async def run(self, bench: Bench) -> ToolReturned:
        failure = Failure(origin=ORIGIN_MODEL, reason=f"The developer gave up: {self.reason}")
        return ToolReturned(text="Reported.", conclusion=Conclusion(failure=failure))


class Delegate(Tool):
    """Have a specialist `agent` examine the same commit, and get its verdict. `focus` says what to look at.
    You cannot then approve unless it does."""

    name = "delegate"

    agent: Literal["qa-tests", "qa-performance", "qa-strategy"]
    focus: Words

    async def run(self, conclusion: Conclusion) -> ToolReturned:
        """Once the delegate's turn has ended."""
        if conclusion.HasField("failure"):
            return failed(f"{self.agent} gave no verdict: {conclusion.failure.reason} Delegate once more.")
        approves = conclusion.judgement.verdict == VERDICT_APPROVE
        said = "approves" if approves else "requests changes"
        return ToolReturned(text=f"{self.agent} {said}: {conclusion.judgement.summary}")


def _submitted(verdict: str, **words: str) -> ToolReturned:
    judgement = Judgement(gate=GATE_QA, verdict=Verdict.Value(f"VERDICT_{verdict.upper()}"), **words)
    return ToolReturned(text="Submitted.", conclusion=Conclusion(judgement=judgement))


class SubmitOpinion(Tool):
    """End your part with a `verdict` and a `summary` of what you found and how."""

    name = "submit_verdict"
    ends_turn = True

    verdict: Literal["approve", "request_changes"]
    summary: Words

    async def run(self, bench: Bench) -> ToolReturned:
        return _submitted(self.verdict, summary=self.summary)


class SubmitVerdict(Tool):
    """End the review with a `verdict` and a `summary` of the reasons. For request_changes, say what to
    change and where: the summary is all that the developer sees."""

    name = "submit_verdict"
    ends_turn = True
    # The model is told that it must give `excused`. Turning a verdict down for it would cost another call.
    model_config = ConfigDict(json_schema_extra={"required": ["verdict", "summary", "excused"]})

    verdict: Literal["approve", "request_changes", "needs_decision"]
    summary: Words
    question: Annotated[
        str, Field(max_length=1500, description="For needs_decision: what a person must decide.")
    ] = ""
    suggestion: Annotated[str, Field(max_length=1500, description="The answer that you would give.")] = ""
    excused: Annotated[
        str, Field(max_length=300, description="Why you did not need the specialists that you left out.")
    ] = ""

    @model_validator(mode="after")
    def _a_decision_has_a_question(self) -> Self:
        if self.verdict == "needs_decision" and not self.question:
            self.question = self.summary
        return self

    async def run(self, bench: Bench) -> ToolReturned:
        return _submitted(
            self.verdict, summary=self.summary, question=self.question, suggestion=self.suggestion
        )

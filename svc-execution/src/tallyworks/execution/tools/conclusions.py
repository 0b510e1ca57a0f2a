"""The tools that end a turn."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from tallyworks.execution.tools.base import Bench, Tool
from tallyworks.v1.backlog_pb2 import GATE_QA, Judgement, Verdict
from tallyworks.v1.common_pb2 import ORIGIN_MODEL, Failure
from tallyworks.v1.log_pb2 import Conclusion, ToolReturned

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]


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


class SubmitVerdict(Tool):
    """End the review with a `verdict` and a `summary` of the reasons. For request_changes, say what to
    change and where: the summary is all that the developer sees."""

    name = "submit_verdict"
    ends_turn = True

    verdict: Literal["approve", "request_changes", "needs_decision"]
    summary: Words
    question: Annotated[
        str, Field(max_length=1500, description="For needs_decision: what a person must decide.")
    ] = ""
    suggestion: Annotated[str, Field(max_length=1500, description="The answer that you would give.")] = ""

    @model_validator(mode="after")
    def _a_decision_has_a_question(self) -> Self:
        if self.verdict == "needs_decision" and not self.question:
            self.question = self.summary
        return self

    async def run(self, bench: Bench) -> ToolReturned:
        judgement = Judgement(
            gate=GATE_QA,
            verdict=Verdict.Value(f"VERDICT_{self.verdict.upper()}"),
            summary=self.summary,
            question=self.question,
            suggestion=self.suggestion,
        )
        return ToolReturned(text="Submitted.", conclusion=Conclusion(judgement=judgement))

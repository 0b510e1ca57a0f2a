"""One review, as a fold: the QA lead's conversation, and those of its delegates."""

from collections import Counter
from dataclasses import dataclass, field

from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.team import DELEGATES, REVIEWER
from tallyworks.execution.tools.conclusions import SubmitVerdict
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.backlog_pb2 import VERDICT_APPROVE
from tallyworks.v1.evidence_pb2 import (
    DELEGATION_RESULT_APPROVED,
    DELEGATION_RESULT_EXCUSED,
    DELEGATION_RESULT_FAILED,
    DELEGATION_RESULT_REJECTED,
    Delegation,
)

MAX_REASON_CHARACTERS = 2000


@dataclass
class Review:
    lead: Conversation = field(default_factory=lambda: Conversation(REVIEWER))
    # What the lead was given, which its delegates get too.
    brief: str = ""
    # The delegate that the lead's open call waits for.
    delegated: Conversation | None = None
    # Each delegate's last word.
    said: dict[str, Delegation] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    excuse: str = ""

    def speaking(self, *, halted: bool) -> Conversation:
        delegate = self.delegated
        return delegate if delegate and (delegate.in_turn or (delegate.called and not halted)) else self.lead

    def apply(self, event: pb.SessionEvent, body: object) -> None:
        agent = getattr(body, "agent", "")
        if agent == REVIEWER.name:
            if isinstance(body, pb.MessagePosted):
                self.brief = self.brief or body.text
            elif isinstance(body, pb.ToolReturned):
                self.delegated = None
                self.excuse = getattr(self.lead.open_calls[0].tool, "excused", "") or self.excuse
            self.lead.apply(event, body)
            return
        self.delegated = self.delegated or Conversation(DELEGATES[agent])
        self.delegated.apply(event, body)
        if isinstance(body, pb.TurnEnded):
            self._ended(agent, body.conclusion)

    def _ended(self, agent: str, conclusion: pb.Conclusion) -> None:
        if conclusion.HasField("failure"):
            result = DELEGATION_RESULT_FAILED
            self.failures[agent] += 1
        elif conclusion.judgement.verdict == VERDICT_APPROVE:
            result = DELEGATION_RESULT_APPROVED
        else:
            result = DELEGATION_RESULT_REJECTED
        reason = conclusion.judgement.summary or conclusion.failure.reason
        self.said[agent] = Delegation(agent=agent, result=result, reason=reason[:MAX_REASON_CHARACTERS])

    def objection(self, submitted: SubmitVerdict) -> str:
        """Why the lead may not give this verdict, or nothing."""
        for each in self.said.values() if submitted.verdict == "approve" else ():
            if each.result == DELEGATION_RESULT_REJECTED:
                return f"Not accepted: {each.agent} requests changes. Request them, in your own summary."
            if each.result == DELEGATION_RESULT_FAILED:
                return f"Not accepted: {each.agent} gave no verdict. Delegate to it once more."
        return ""

    def delegations(self) -> list[Delegation]:
        """None if the lead was never asked."""
        excused = DELEGATION_RESULT_EXCUSED
        reason = self.excuse or "The lead did not call on it, and gave no reason."
        return [
            self.said.get(name) or Delegation(agent=name, result=excused, reason=reason)
            for name in (DELEGATES if self.brief else ())
        ]

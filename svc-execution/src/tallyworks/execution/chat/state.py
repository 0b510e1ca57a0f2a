"""A chat's state, as a fold of its events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tallyworks.execution import log
from tallyworks.execution.actions.authority import Slot
from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.v1 import execution_pb2 as sessions
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import SANDBOX_OPERATION_START
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, ERROR_CODE_CANCELLED, ORIGIN_POLICY, Failure

STOPPED = Failure(origin=ORIGIN_POLICY, reason="A person stopped it.", code=ERROR_CODE_CANCELLED)
DELIVERED = "Its plan is being built."
# What the agents say and read. It is most of a log, and tells nothing of who is doing what.
BULKY = ("model_answered", "tool_returned", "history_compacted", "tool_routed")


@dataclass
class Seat:
    """One agent's part in a chat."""

    conversation: Conversation
    slot: Slot = field(default_factory=Slot)
    # Whether it has been told how the project stands.
    briefed: bool = False
    # Ends its turn from outside.
    halt: Failure | None = None
    # After a stop or a failure, only a person's next message starts it.
    paused: bool = False
    # The numbers of people's messages to it, which a rule may cite.
    heard: dict[int, str] = field(default_factory=dict)
    saved_in_turn: int = 0

    @property
    def busy(self) -> bool:
        return self.conversation.in_turn or (self.conversation.called and not self.paused)

    @property
    def can_go_on(self) -> bool:
        return self.busy and (bool(self.halt) or not self.slot.pending)

    def stop(self, failure: Failure) -> None:
        self.paused = True
        if self.conversation.in_turn:
            self.halt = self.halt or failure

    def apply(self, event: pb.SessionEvent, body: object) -> None:
        match body:
            case pb.MessagePosted(background=True):
                self.briefed = True
            case pb.MessagePosted():
                self.paused = False
                if event.actor.kind == ACTOR_KIND_USER:
                    self.heard[event.number] = body.text
            case pb.MessageCancelled():
                self.heard.pop(body.number, None)
            case pb.ToolReturned(failed=False):
                self.saved_in_turn += getattr(self.conversation.open_calls[0].tool, "changes", False)
            case pb.Failed():
                self.stop(body.failure)
            case pb.TurnEnded():
                self.halt, self.slot.action, self.saved_in_turn = None, None, 0
        self.slot.apply(event.number, body)
        self.conversation.apply(event, body)


@dataclass
class ChatState:
    agents: Mapping[str, Agent]
    title: str = ""
    seats: dict[str, Seat] = field(default_factory=dict)
    leader: str = ""
    offers: dict[int, pb.HandoffOffered] = field(default_factory=dict)
    # An offer is logged before its call's result, and a person may accept it in between.
    offering_calls: set[str] = field(default_factory=set)
    # Whether the project's sandbox has been started here, and its commands worked.
    proved: bool = False
    run_id: str = ""
    # A plan has started, and nobody has written since.
    delivered: bool = False
    closed: pb.SessionClosed | None = None
    last_number: int = 0
    last_event_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def queued(self) -> list[pb.SessionEvent]:
        return [each for seat in self.seats.values() for each in seat.conversation.from_people]

    def is_active(self, agent: str) -> bool:
        return not self.closed and agent in self.seats and (agent == self.leader or self.seats[agent].busy)

    def held_by(self) -> str:
        """What keeps it open however long that takes, or nothing."""
        for name, seat in self.seats.items():
            if seat.slot.pending:
                return f"An action of {name} waits for a person."
            if seat.busy:
                return f"{name} is working."
        for offer in self.offers.values():
            return f"A handoff to {offer.target} waits to be accepted."
        return ""

    def standing(self) -> tuple[sessions.SessionState.ValueType, str]:
        if self.closed and any(seat.conversation.in_turn for seat in self.seats.values()):
            return sessions.SESSION_STATE_CLOSING, self.closed.reason
        if self.closed:
            return sessions.SESSION_STATE_CLOSED, self.closed.reason
        if self.delivered and not self.held_by():
            return sessions.SESSION_STATE_CLOSING, DELIVERED
        return sessions.SESSION_STATE_ACTIVE, self.held_by() or "It waits for a person's message."

    def apply(self, event: pb.SessionEvent) -> None:
        body = log.body_of(event)
        self.last_number, self.last_event_at = event.number, event.at.ToDatetime(UTC)
        match body:
            case pb.ChatStarted():
                self.title = body.title
            case pb.AgentJoined():
                agent = self.agents[body.agent]
                seat = self.seats.setdefault(body.agent, Seat(Conversation(agent)))
                seat.briefed = not agent.changes
                self.leader = body.agent if body.leads else self.leader
            case pb.HandoffOffered():
                self.offers[event.number] = body
                self.offering_calls.add(body.cause)
            case pb.HandoffSettled():
                del self.offers[body.offer]
            case pb.SandboxChanged():
                self.proved = body.operation == SANDBOX_OPERATION_START and not body.fault
            case pb.WorkQueued():
                self.run_id, self.delivered = body.run_id, body.planned
            case pb.StopAsked() | pb.SessionClosed():
                self.closed = body if isinstance(body, pb.SessionClosed) else self.closed
                for seat in self.seats.values():
                    seat.stop(STOPPED)
            case pb.MessageCancelled() | pb.ActionDecided():
                for seat in self.seats.values():
                    seat.apply(event, body)
            case _ if (name := getattr(body, "agent", "") or event.actor.id) in self.seats:
                self.delivered = self.delivered and event.actor.kind != ACTOR_KIND_USER
                self.seats[name].apply(event, body)

"""An agent's state, as a fold of its events."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.tools.base import Tool
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Actor

CUT_OFF = "Your answer was cut off at the output limit. Write less at a time: a large file in several parts."
EMPTY = "Your answer was empty. Write to the person, or call a tool."
BYTES_PER_TOKEN = 3
REPEATS_TO_WARN = 3
REPEAT_WARNING = (
    "\n[This same call has now failed the same way three times, and going on with it will end your turn. "
    "Try something else. If you are waiting for a job, put `sleep` in the command.]"
)


@dataclass(frozen=True)
class OpenCall:
    """A call that has no result yet."""

    call: chat.ToolCall
    # Its place in the log: the answer's number, and its position there.
    place: str
    # What to run, or why it cannot be.
    tool: Tool | str

    @property
    def signature(self) -> tuple[str, str]:
        return self.call.name, self.call.arguments


@dataclass
class Conversation:
    agent: Agent
    messages: list[chat.Message] = field(default_factory=list)
    pinned: set[int] = field(default_factory=set)
    # The position of the digest that stands for compacted history.
    digest_at: int | None = None
    posted: dict[int, pb.SessionEvent] = field(default_factory=dict)
    queued: list[int] = field(default_factory=list)
    # The person whose message it read last.
    author: Actor | None = None

    in_turn: bool = False
    # The number of the `ModelAsked` that has no answer yet.
    asking: int = 0
    # That of the first, which names the series of its calls.
    first_asked: int = 0
    open_calls: deque[OpenCall] = field(default_factory=deque)
    # Set by a tool, and kept after the turn has ended with it.
    conclusion: pb.Conclusion | None = None
    steps: int = 0
    bad_answers: int = 0
    # Whether a change in the latest answer failed.
    stumbled: bool = False
    # How often each call has failed with the same text, since the files last changed.
    failures: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    # Read at a turn's first call, and kept for the rest of it.
    instructions: chat.Message | None = None
    # The router's guess for the open call: none yet, or empty for the whole menu.
    routed: str | None = None
    last_tool: str = ""

    tokens: int = 0
    context_tokens: int = 0
    too_long: bool = False

    @property
    def called(self) -> bool:
        """Whether a message waits that starts a turn."""
        return any(not self.posted[number].message_posted.background for number in self.queued)

    @property
    def menu(self) -> list[chat.Tool]:
        if not self.routed:
            return self.agent.definitions
        wanted = (self.routed, self.last_tool)
        return [tool.definition() for tool in self.agent.tools if tool.ends_turn or tool.name in wanted]

    @property
    def from_people(self) -> list[pb.SessionEvent]:
        """Their messages that wait."""
        return [self.posted[each] for each in self.queued if self.posted[each].actor.kind == ACTOR_KIND_USER]

    def apply(self, event: pb.SessionEvent, body: object) -> None:
        match body:
            case pb.MessagePosted():
                self.posted[event.number] = event
                self.queued.insert(0 if body.background else len(self.queued), event.number)
            case pb.MessageCancelled(number=number) if number in self.queued:
                self.queued.remove(number)
            case pb.ModelAsked():
                self._asked(event.number, body)
            case pb.ToolRouted():
                self.routed = body.tool
            case pb.ModelAnswered():
                self._answered(event.number, body)
            case pb.ToolReturned():
                self._returned(body)
            case pb.HistoryCompacted():
                self._compacted(body)
            case pb.TurnEnded():
                self.in_turn = False
                self.asking = 0
                self.conclusion = body.conclusion

    def after(self, result: pb.ModelAnswered | pb.ToolReturned) -> "Conversation":
        """A copy that has folded a result which is not in the log yet."""
        ahead = replace(
            self, messages=[*self.messages], open_calls=self.open_calls.copy(), failures=self.failures.copy()
        )
        ahead.apply(pb.SessionEvent(), result)
        return ahead

    def _asked(self, number: int, asked: pb.ModelAsked) -> None:
        if not self.in_turn:
            self.in_turn = True
            self.conclusion = self.instructions = self.routed = None
            self.steps = self.bad_answers = 0
            self.failures.clear()
        self.asking = number
        self.first_asked = self.first_asked or number
        for read in asked.reads:
            event = self.posted.pop(read)
            text = event.message_posted.text
            if event.actor.kind == ACTOR_KIND_USER:
                self.author = event.actor
                # A rule cites the messages that it came from.
                text = f"[Message {read}] {text}" if self.agent.talks and self.agent.tools else text
            if event.message_posted.pinned:
                self.pinned.add(len(self.messages))
            self._add(chat.Message(role=chat.ROLE_USER, text=text))
        self.queued = [each for each in self.queued if each not in asked.reads]

    def _answered(self, number: int, answer: pb.ModelAnswered) -> None:
        self.asking = 0
        self.too_long = answer.too_long
        if answer.too_long:
            return
        self.steps += 1
        if self.routed and not answer.message.calls:
            # The tool that it wanted may have been left out, so it is asked again with all of them.
            self.routed = ""
            return
        self.routed = None
        self.stumbled = False
        message = chat.Message()
        message.CopyFrom(answer.message)
        for position, call in enumerate(message.calls):
            tool = CUT_OFF if answer.cut_off else self.agent.parse(call)
            self.open_calls.append(OpenCall(call, f"{number}.{position}", tool))
            if answer.cut_off:
                # Half a file is not worth paying for at every later step.
                call.arguments = "{}"
        self.messages.append(message)
        self.tokens = answer.used_tokens
        self.context_tokens = answer.context_tokens

        whole = not answer.cut_off or not self.agent.tools
        if self.agent.talks and whole and message.text.strip() and not message.calls:
            self.conclusion = pb.Conclusion(done="")
            return
        usable = any(isinstance(each.tool, Tool) for each in self.open_calls)
        self.bad_answers = 0 if usable else self.bad_answers + 1
        if not message.calls:
            nudge = f"Nobody reads plain text. Call a tool; when you have finished, {self.agent.endings}."
            nudge = EMPTY if self.agent.talks else nudge
            self._add(chat.Message(role=chat.ROLE_USER, text=CUT_OFF if answer.cut_off else nudge))

    def _returned(self, result: pb.ToolReturned) -> None:
        done = self.open_calls.popleft()
        tool = done.tool if isinstance(done.tool, Tool) else None
        self.last_tool = done.call.name
        text = result.text
        if result.HasField("conclusion"):
            self.conclusion = result.conclusion
        elif not result.failed and tool and tool.changes:
            self.failures.clear()
        elif result.failed and not (tool and tool.waits):
            self.stumbled = self.stumbled or tool is None or tool.changes
            self.failures[*done.signature, text] += 1
            if self.failures[*done.signature, text] == REPEATS_TO_WARN:
                text += REPEAT_WARNING
        self._add(chat.Message(role=chat.ROLE_TOOL, call_id=done.call.id, text=text, failed=result.failed))

    def _compacted(self, compacted: pb.HistoryCompacted) -> None:
        before = sum(message.ByteSize() for message in self.messages)
        kept = [self.messages[at] for at in sorted(self.pinned) if at < compacted.keep_from]
        shift = len(kept) + 1 - compacted.keep_from
        self.pinned = {*range(len(kept)), *(at + shift for at in self.pinned if at >= compacted.keep_from)}
        self.digest_at = len(kept)
        digest = chat.Message(role=chat.ROLE_USER, text=compacted.digest)
        self.messages = [*kept, digest, *self.messages[compacted.keep_from :]]
        self.tokens = self.tokens * sum(message.ByteSize() for message in self.messages) // before
        self.too_long = False

    def _add(self, message: chat.Message) -> None:
        self.messages.append(message)
        self.tokens += message.ByteSize() // BYTES_PER_TOKEN

"""The loop as a pure fold: a model and its tools are played here, with no service."""

import json
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.execution import log
from tallyworks.execution.agent import loop
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.prose import written_call
from tallyworks.execution.agent.team import DEVELOPER
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ORIGIN_MODEL, ORIGIN_POLICY, Failure


def answer(*calls, **facts):
    made = [chat.ToolCall(id=f"c{n}", name=name, arguments=text) for n, (name, text) in enumerate(calls)]
    return pb.ModelAnswered(message=chat.Message(role=chat.ROLE_ASSISTANT, calls=made), **facts)


def terminal(command):
    return "terminal", json.dumps({"command": command})


EDIT = ("edit_file", '{"path": "a", "old": "fails", "new": "b"}')
DONE = ("report_done", '{"summary": "Done."}')


@dataclass
class Turn:
    conversation: Conversation = field(default_factory=lambda: Conversation(DEVELOPER))
    events: list = field(default_factory=list)
    ran: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def record(self, body):
        event = log.event(body)
        event.number = len(self.events) + 1
        self.events.append(event)
        self.conversation.apply(event, log.body_of(event))

    def play(self, model, *, step_limit=60, halt_at=None, output="ok", ticket="The ticket."):
        """A call fails if its arguments say "fails". Returns how the turn ended."""
        self.record(pb.MessagePosted(text=ticket, pinned=True))
        for _ in range(2000):
            halted = halt_at is not None and len(self.events) >= halt_at and self.conversation.in_turn
            halt = Failure(origin=ORIGIN_POLICY) if halted else None
            match effect := loop.next_effect(self.conversation, step_limit, halt):
                case loop.CallModel():
                    self.requests.append(list(self.conversation.messages))
                    self.record(model(self.conversation))
                case loop.RunTool(call=call, tool=tool):
                    self.ran.append(call.place)
                    conclusion = pb.Conclusion(done="Done.") if tool.ends_turn else None
                    failed = "fails" in call.call.arguments
                    self.record(pb.ToolReturned(text=output, failed=failed, conclusion=conclusion))
                case _:
                    self.record(effect)
                    if isinstance(effect, pb.TurnEnded):
                        return effect.conclusion
        pytest.fail("The turn does not end")

    def told(self):
        return "\n".join(message.text for message in self.conversation.messages)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (
            answer(("write_file", '{"path": "a", "content": "whole"}'), cut_off=True),
            "cut off at the output limit",
        ),
        (answer(("write_file", '{"path": "a", "cont')), "Invalid JSON"),
        (answer(("write_file", "[]")), "Its fields are: path, content"),
        (answer(), "Call a tool"),
    ],
)
def test_three_bad_answers_end_the_turn_and_none_runs(bad, words):
    turn = Turn()
    assert turn.play(lambda conversation: bad).failure.origin == ORIGIN_MODEL
    assert (len(turn.requests), turn.ran) == (3, [])
    assert turn.told().count(words) == 3


def test_a_good_answer_forgives_the_bad_ones_before_it():
    answers = iter([answer(), answer(), answer(terminal("ls"))] * 3 + [answer(DONE)])
    assert Turn().play(lambda conversation: next(answers)).done


@pytest.mark.parametrize("calls", [[EDIT], [EDIT, ("read_file", '{"path": "a"}')]])
def test_a_repeated_failure_is_warned_once_and_then_stopped(calls):
    turn = Turn()
    assert "kept repeating" in turn.play(lambda conversation: answer(*calls)).failure.reason
    assert len(turn.requests) == 5
    assert turn.told().count("will end your turn") == 1


@pytest.mark.parametrize(
    "calls",
    [
        [terminal("tail build.log")],
        [terminal("sleep 5; curl fails")],
        [terminal("sed -i x"), terminal("test fails")],
    ],
)
def test_polling_and_trying_again_after_a_change_go_on(calls):
    assert Turn().play(lambda conversation: answer(*calls) if conversation.steps < 12 else answer(DONE)).done


def test_the_step_limit_is_announced_and_then_kept():
    turn, notes = Turn(), []

    def model(conversation):
        notes.append(loop.note(conversation, 60))
        return answer(terminal("ls"))

    assert "its 60 steps" in turn.play(model).failure.reason
    assert [bool(note) for note in notes] == [False] * 50 + [True] * 10
    assert "Answers left" not in turn.told()


def sized(window, steps=40):
    """A model that counts a token for every 3 bytes, and refuses more than its window."""

    def model(conversation):
        tokens = sum(message.ByteSize() for message in conversation.messages) // 3
        if tokens > window:
            return pb.ModelAnswered(too_long=True)
        call = terminal(f"echo {conversation.steps}") if conversation.steps < steps else DONE
        return answer(call, used_tokens=tokens, context_tokens=window if model.tells else 0)

    model.tells = True
    return model


@pytest.mark.parametrize("window_is_known", [True, False])
def test_a_long_history_is_compacted_around_the_ticket(window_is_known):
    turn, model = Turn(), sized(4000)
    model.tells = window_is_known
    assert turn.play(model, output="x" * 900).done
    compactions = sum(event.HasField("history_compacted") for event in turn.events)
    assert 2 <= compactions <= 8
    assert any(event.model_answered.too_long for event in turn.events) != window_is_known
    assert [message.text[:14] for message in turn.requests[-1][:2]] == ["The ticket.", "[Earlier steps"]
    assert '"echo 39"' in turn.requests[-1][-2].calls[0].arguments


def test_one_result_larger_than_the_window_is_dropped():
    assert Turn().play(sized(4000, steps=2), output="x" * 30_000).done


def test_a_ticket_larger_than_the_window_fails_clearly_and_at_once():
    turn = Turn()
    assert "does not fit the model's window" in turn.play(sized(4000), ticket="x" * 20_000).failure.reason
    assert len(turn.requests) == 1


def test_a_ticket_that_nearly_fills_the_window_is_not_compacted_at_every_step():
    turn = Turn()
    assert turn.play(sized(10_000, steps=20), ticket="x" * 24_000).done
    assert not any(event.HasField("history_compacted") for event in turn.events)


calls = st.sampled_from([terminal("ls"), terminal("fails"), EDIT, DONE, ("nothing", "{}"), ("terminal", "{")])
answers = st.just(pb.ModelAnswered(too_long=True)) | st.builds(
    lambda made, cut_off, tokens: answer(*made, cut_off=cut_off, used_tokens=tokens, context_tokens=1000),
    st.lists(calls, max_size=3),
    st.sampled_from([False, False, False, True]),
    st.integers(1, 1000),
)


@given(st.data(), st.none() | st.integers(1, 40))
def test_whatever_a_model_answers_the_turn_ends_with_every_call_paired(data, halt_at):
    turn = Turn()
    for _ in range(2):
        turn.play(lambda conversation: data.draw(answers), step_limit=8, halt_at=halt_at)

    for messages in [*turn.requests, turn.conversation.messages]:
        unanswered = []
        for message in messages:
            if message.role == chat.ROLE_TOOL:
                assert message.call_id == unanswered.pop(0)
            else:
                assert not unanswered
                unanswered = [call.id for call in message.calls]
        assert not unanswered
        assert messages[0].text == "The ticket."
    assert len(set(turn.ran)) == len(turn.ran)

    replayed = Conversation(DEVELOPER)
    for event in turn.events:
        stored = pb.SessionEvent.FromString(event.SerializeToString())
        replayed.apply(stored, log.body_of(stored))
    assert replayed == turn.conversation


CALL = '{"name": "terminal", "arguments": {"command": "ls"}}'


@pytest.mark.parametrize(
    ("text", "recovered"),
    [
        (CALL, True),
        (f"I will look.\n<tool_call>\n{CALL}\n</tool_call>", True),
        ('```json\n{"parameters": {"command": "ls"}, "name": "terminal"}\n```', True),
        (f"Either {CALL} or {CALL}", False),
        (CALL.replace("terminal", "other"), False),
        (CALL[:-1], False),
        ("Run `ls`.", False),
        ('{"name":' * 5000, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_call_written_as_prose_is_recovered_only_where_it_is_unambiguous(text, recovered):
    expected = chat.ToolCall(id="c", name="terminal", arguments='{"command": "ls"}') if recovered else None
    assert written_call(text, ["terminal"], "c") == expected

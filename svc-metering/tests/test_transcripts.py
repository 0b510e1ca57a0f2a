"""A conversation that is kept between calls is sent exactly as one that is not."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.metering import TERMINAL, result, user
from tallyworks.metering import history
from tallyworks.metering.dialects import DIALECTS
from tallyworks.metering.dialects.prompt import Prompt
from tallyworks.metering.transcripts import Transcripts
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.metering_pb2 import CompleteRequest

TEXTS = st.sampled_from(["", " ", "a\0b", "words", "long " * 500])
IDS = st.sampled_from(["1", "2", "a.b"])
CALLS = st.builds(chat.ToolCall, id=IDS, name=TEXTS, arguments=st.sampled_from(["{}", '{"a": 1}', "{"]))
MESSAGES = st.one_of(
    st.builds(chat.Message, role=st.sampled_from([chat.ROLE_SYSTEM, chat.ROLE_USER]), text=TEXTS),
    st.builds(chat.Message, role=st.just(chat.ROLE_ASSISTANT), text=TEXTS, calls=st.lists(CALLS)),
    st.builds(result, IDS, TEXTS),
)
# How many messages are dropped from the end, those that are added, and the note.
CHANGES = st.tuples(st.sampled_from([0, 0, 0, 1, 3]), st.lists(MESSAGES, max_size=4), TEXTS)


def sent(transcripts, dialect, messages, note=""):
    provider = catalog.Provider(dialect=dialect, cache_marks=True)
    resolution = catalog.Resolution(provider=provider, model=catalog.Model(name="anthropic/m"))
    request = CompleteRequest(messages=messages, tools=[TERMINAL], note=note)
    transcript = transcripts.take(request, resolution)
    starts = transcript.outline.starts(request, "m")
    size = transcript.outline.size(request, starts, {})
    body = orjson.dumps(transcript.writing.body(Prompt(request, resolution, size, 100, None)))
    transcripts.give_back(request, resolution, transcript)
    return body, starts, size


@given(st.sampled_from(sorted(DIALECTS)), st.lists(CHANGES, min_size=2, max_size=5))
def test_earlier_calls_never_change_what_is_sent(dialect, changes):
    kept, messages = Transcripts(), []
    for dropped, added, note in changes:
        messages = messages[: len(messages) - dropped] + added
        assert sent(kept, dialect, messages, note) == sent(Transcripts(), dialect, messages, note)


@pytest.mark.parametrize(("first", "worked_on"), [("Hello", 1), ("Hallo", 102)])
def test_only_new_messages_are_worked_on_while_the_start_is_the_same(monkeypatch, first, worked_on):
    kept, middle, seen = Transcripts(), [result("1", "")] * 100, []
    sent(kept, catalog.DIALECT_ANTHROPIC, [user("Hello"), *middle])
    monkeypatch.setattr(history, "_mend", seen.append)
    sent(kept, catalog.DIALECT_ANTHROPIC, [user(first), *middle, user("More")])
    assert len(seen) == worked_on

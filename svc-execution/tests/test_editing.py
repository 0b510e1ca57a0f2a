import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tallyworks.execution import output
from tallyworks.execution.tools.editing import EditError, edited


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "c\r\nd", b"c\r\nd\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "\nc", "", b"a\nb\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\n", b"A\r\nB\nC\r\n"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"caf\xe9\nx\n", "caf\ufffd\nx", "caf\ufffd\ny", b"caf\xe9\ny\n"),
        (b"a.*\\n(\n", "a.*\\n(", "\\1", b"\\1\n"),
        (b"a\\\nb\n", "a\\\nb", "c", b"c\n"),
    ],
)
def test_an_edit_keeps_the_file_s_own_endings_and_encoding(content, old, new, expected):
    assert edited(content, old, new)[0] == expected


@pytest.mark.parametrize(
    ("content", "old", "new", "words"),
    [
        (b"aaa", "aa", "b", "more than once"),
        (b"a\r\nb\na\nb\n", "a\nb", "c", "more than once"),
        (b"\tif x:\n", "    if x:", "y", "1|\tif x:"),
        (b"caf\xe9\nx\n", "x", "é", "not UTF-8"),
        (b"a", "a", "a", "the same"),
    ],
)
def test_an_edit_that_is_unclear_is_refused_with_the_reason(content, old, new, words):
    with pytest.raises(EditError) as error:
        edited(content, old, new)
    assert words in str(error.value)


lines = st.lists(st.tuples(st.binary(max_size=6), st.sampled_from([b"\n", b"\r\n"])).map(b"".join)).map(
    b"".join
)


@given(lines, lines, st.text("abc \t", max_size=8))
def test_the_bytes_around_an_edit_never_change(before, after, new):
    assume(b"<OLD>" not in before + after)
    assert edited(before + b"<OLD>" + after, "<OLD>", new)[0] == before + new.encode() + after


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufffd\0\x1b")), st.integers(8, 60))
def test_cutting_never_splits_a_character(text, limit):
    cut = output.cut(text, limit)
    if len(text.encode()) <= limit:
        assert cut == text
    else:
        head, tail = cut.split("\n[")[0], cut.rpartition("middle.]\n")[2]
        assert text.startswith(head)
        assert text.endswith(tail)
        assert f"of {len(text.encode()):,} bytes" in cut

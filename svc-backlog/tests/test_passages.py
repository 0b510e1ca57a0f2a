from hypothesis import given
from hypothesis import strategies as st

from tallyworks.backlog.search.passages import MAX_CHARACTERS, cut


def test_a_passage_knows_its_headings_and_its_line_and_code_is_no_heading():
    text = "Intro\r\n\r\n# A\r\n\r\n## B\r\nOne\r\n\r\n```\r\n# comment\r\n\r\nx\r\n```\r\n# C\r\nTwo"
    assert cut("guide", text) == [
        (1, "guide", "Intro"),
        (6, "guide > A > B", "One\n\n```\n# comment\n\nx\n```"),
        (14, "guide > C", "Two"),
    ]


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "```\n", "~~~\n", "x" * 700, "\0", " ", "\u2028"])))
def test_every_character_is_kept_in_order_in_passages_that_fit(pieces):
    text = "".join(pieces)
    found = cut("title", text)
    assert "".join("".join(each.text for each in found).split()) == "".join(text.replace("\0", "").split())
    assert all(0 < len(each.text.strip()) <= len(each.text) <= MAX_CHARACTERS for each in found)

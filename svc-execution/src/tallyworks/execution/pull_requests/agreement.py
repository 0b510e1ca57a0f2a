"""Tells a comment that asks for nothing. In doubt it asks, since a lost request is the worse mistake."""

import re

MAX_CHARACTERS = 200
_PHRASES = re.compile(
    r"""
    \b(
        ((this|that|it|all)\ )?looks?\ (good|great|fine)(\ (to\ me|now))*
        | (very\ )?(nice|good|great)(\ (work|job|one|catch))? | well\ done | perfect | all\ good
        | (good|ready|ok)\ to\ (go|merge) | ship\ ?it | merging(\ now)? | lgtm | approved?
        | (many\ )?thanks(\ a\ lot)? | thank\ you | thx
    )\b
    | \+1\b | \b(thumbsup|tada|rocket|white_check_mark)(?=:) | [👍🎉🚀✅👌🙏👏💯]
    """,
    re.VERBOSE,
)
# With the skin tones and the variation selector that follow an emoji.
_BETWEEN = re.compile("[ .,!:/)*_\U0001f3fb-\U0001f3ff\ufe0f-]*")


def only_agrees(text: str) -> bool:
    if len(text) > MAX_CHARACTERS:
        return False
    rest, found = _PHRASES.subn("", " ".join(text.lower().split()))
    return bool(found and _BETWEEN.fullmatch(rest))

"""Prompt caching. A cache is the set of prefix hashes that one model has stored; nothing in it expires."""

from collections.abc import Sequence
from typing import NamedTuple

from tallyworks.scripted.prompt import Block
from tallyworks.scripted.script import Model

LOOK_BACK_BLOCKS = 20
AUTOMATIC_STEP_TOKENS = 128


class CacheUse(NamedTuple):
    read_tokens: int = 0
    write_tokens: int = 0
    hour_write_tokens: int = 0
    """The part of `write_tokens` that was marked to last an hour."""


def use_marked(cache: set[int], blocks: Sequence[Block], model: Model) -> CacheUse:
    """Anthropic's rules: a prefix is stored only at a mark, and found only at or shortly before one."""
    marks = {
        index: block
        for index, block in enumerate(blocks)
        if block.mark and block.prefix_tokens >= model.cache_minimum
    }
    in_reach = [block for end in marks for block in blocks[max(0, end + 1 - LOOK_BACK_BLOCKS) : end + 1]]
    read = _longest([block for block in in_reach if block.prefix_hash in cache])
    cache.update(block.prefix_hash for block in marks.values())
    for_an_hour = _longest([block for block in marks.values() if block.mark == "1h"])
    return CacheUse(read, _longest(list(marks.values())) - read, max(0, for_an_hour - read))


def use_automatic(cache: set[int], blocks: Sequence[Block], model: Model) -> CacheUse:
    """OpenAI's rules: every long enough prefix is stored. Only a model that prices writes reports them."""
    eligible = [block for block in blocks if block.prefix_tokens >= model.cache_minimum]
    read = _longest([block for block in eligible if block.prefix_hash in cache])
    read -= read % AUTOMATIC_STEP_TOKENS
    cache.update(block.prefix_hash for block in eligible)
    stored = _longest(eligible)
    stored -= stored % AUTOMATIC_STEP_TOKENS
    return CacheUse(read, 0 if model.cache_write is None else stored - read)


def _longest(blocks: Sequence[Block]) -> int:
    return max((block.prefix_tokens for block in blocks), default=0)

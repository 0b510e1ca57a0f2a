"""Deterministic embeddings: texts that share words lie close together."""

import math
import re
import zlib

from tallyworks.scripted.prompt import tokens_in
from tallyworks.scripted.rules import Refusal, Rule, require
from tallyworks.scripted.script import Json, Model

DEFAULT_DIMENSIONS = 256
MAX_DIMENSIONS = 4096
MAX_INPUTS = 2048


def embed(body: Json, model: Model) -> tuple[list[list[float]], int]:
    """The vectors that a request asks for, and its input tokens."""
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    dimensions = body.get("dimensions") or DEFAULT_DIMENSIONS
    require(0 < len(texts) <= MAX_INPUTS, f"'input' must have between 1 and {MAX_INPUTS} items.")
    require(all(text and isinstance(text, str) for text in texts), "'input' must be non-empty strings.")
    require(0 < dimensions <= MAX_DIMENSIONS, f"'dimensions' must be between 1 and {MAX_DIMENSIONS}.")
    counts = [tokens_in(len(text.encode())) for text in texts]
    if max(counts) > model.context:
        raise Refusal(Rule.PROMPT_TOO_LONG, asked=max(counts), most=model.context)
    return [_vector(text, dimensions) for text in texts], sum(counts)


def _vector(text: str, dimensions: int) -> list[float]:
    counts = [0] * dimensions
    for word in re.findall(r"\w+", text.lower()) or [text]:
        counts[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]

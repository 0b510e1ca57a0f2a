"""What real providers refuse. Each dialect words these refusals in its own way."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from tallyworks.scripted.prompt import Prompt
from tallyworks.scripted.script import Message, Model


class Rule(Enum):
    MALFORMED = auto()
    WRONG_KEY = auto()
    UNKNOWN_MODEL = auto()
    CALL_WITHOUT_RESULT = auto()
    RESULT_WITHOUT_CALL = auto()
    PROMPT_TOO_LONG = auto()
    LIMIT_TOO_HIGH = auto()
    THINKING_ALTERED = auto()
    THINKING_MISSING = auto()


class Refusal(Exception):
    """`facts` fill in the dialect's wording of the rule."""

    def __init__(self, rule: Rule, **facts: object) -> None:
        self.rule = rule
        self.facts = facts


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(Rule.MALFORMED, reason=reason)


def check_pairing(messages: Sequence[Message]) -> None:
    """Each call has exactly one result, and the results directly follow the calls."""
    open_ids: list[str] = []
    for message in messages:
        if message.role == "tool":
            if message.call_id not in open_ids:
                raise Refusal(Rule.RESULT_WITHOUT_CALL, ids=message.call_id)
            open_ids.remove(message.call_id)
        elif open_ids:
            break
        else:
            open_ids = [call.id for call in message.calls]
    if open_ids:
        raise Refusal(Rule.CALL_WITHOUT_RESULT, ids=", ".join(open_ids))


def check_limits(prompt: Prompt, model: Model) -> None:
    require(prompt.messages or prompt.system, "messages: at least one message is required")
    window = min(prompt.window or model.context, model.context)
    if prompt.tokens > window:
        raise Refusal(Rule.PROMPT_TOO_LONG, asked=prompt.tokens, most=window)
    if (limit := prompt.max_output) is not None:
        require(isinstance(limit, int) and limit > 0, "The output limit must be an integer of at least 1.")
        if limit > model.max_output:
            raise Refusal(Rule.LIMIT_TOO_HIGH, asked=limit, most=model.max_output)


def signature_of(thinking: str) -> str:
    return base64.b64encode(hashlib.sha256(thinking.encode()).digest()).decode()


class Signatures:
    """The thinking that one model has signed, and the calls that came with it."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._call_ids: set[str] = set()

    def remember(self, thinking: str, call_ids: Iterable[str]) -> None:
        self._texts[signature_of(thinking)] = thinking
        self._call_ids.update(call_ids)

    def check(self, prompt: Prompt) -> None:
        """No thinking is altered, and the latest assistant turn keeps what came with its calls."""
        for thought in prompt.thoughts:
            signed = self._texts.get(thought.signature)
            if signed is None or thought.text not in (None, signed):
                raise Refusal(Rule.THINKING_ALTERED)
        turns = [index for index, message in enumerate(prompt.messages) if message.role == "assistant"]
        needed = turns and any(call.id in self._call_ids for call in prompt.messages[turns[-1]].calls)
        if needed and not any(thought.message_index == turns[-1] for thought in prompt.thoughts):
            raise Refusal(Rule.THINKING_MISSING)

"""A chat in the terminal: shows what the agents say, and puts what they ask to the person."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tallyworks.cli import following, output, waiting
from tallyworks.cli.client import Client
from tallyworks.cli.output import Problem

HELP = "/ready ends the ideation, @AGENT writes to another, /close ends the chat, Ctrl-D leaves it open."
FREE = "\n> "
YES, NO = ("y", "yes", "ok", "approve"), ("n", "no")
APPROVE = "Approve? y, n, or what to change> "
RECALLED_EVENTS = 30
MAX_LINE_CHARACTERS = 160
MAX_RESULT_LINES = 12
_FIELDS = "number type text detail actor sessionId agent said failed formId calls { name }"
_PAST = f"""query($project: ID!, $chat: ID) {{
    events(projectId: $project, sessionId: $chat, latest: true, first: {RECALLED_EVENTS}) {{
        nodes {{ {_FIELDS} }}
    }}
}}"""
_CHAT = """query($project: ID!, $chat: ID) {
    chat(projectId: $project, chatId: $chat) { id state reason agent working runId lastNumber }
}"""
_TOLD = ("agent_joined", "sandbox_changed", "work_queued", "retry_scheduled")
# What these did is put to the person in full, just after.
_SHOWN_OTHERWISE = ("ask_form", "offer_handoff", "propose_plan", "start_sandbox")
_COMMANDS = ("/ready", "/close", "/help")
_PAUSES = ("turn_ended", "action_proposed", "failed", "session_closed")


@dataclass
class Talk:
    client: Client
    project_id: str
    chat_id: str
    after: int
    # Shows a prompt and returns the person's line. EOFError means that they have left.
    hear: Callable[[str], str] = input
    # The latest event that was shown, the text that is on the screen of an answer, and the open form.
    seen: int = 0
    streamed: str = ""
    form_id: str | None = None
    # By agent, the calls that have no result yet.
    _calls: dict[str, list[str]] = field(default_factory=dict)

    def recall(self) -> None:
        for event in self.client.ask(_PAST, project=self.project_id, chat=self.chat_id)["nodes"]:
            if event["type"] == "message_posted" and event["actor"].startswith("user:"):
                _print(f"\n> {event['detail']}")
            self._show(event)

    def until_over(self, *, started: bool) -> Any:
        """Returns the chat, once it has closed or the person has left. `started` expects an agent first."""
        while True:
            chat = self._standing()
            try:
                if started or chat["working"]:
                    chat = self._listen()
            except KeyboardInterrupt:
                self._end_line()
                self._change("stopChat", "{ id }")
                started = False
                continue
            if chat["state"] != "ACTIVE":
                return chat
            try:
                started = self._reply()
            except (EOFError, KeyboardInterrupt):
                return chat
            except Problem as problem:
                if problem.code not in ("CONFLICT", "INVALID", "FORBIDDEN"):
                    raise
                _print(str(problem))
                started = False

    def _standing(self) -> Any:
        return self.client.ask(_CHAT, project=self.project_id, chat=self.chat_id)

    def _change(self, name: str, selection: str = "", **arguments: object) -> Any:
        return self.client.change(self.project_id, name, selection, chatId=self.chat_id, **arguments)

    def _listen(self) -> Any:
        """Shows events until no agent is at work."""
        return following.watch(self.client, self.project_id, self.chat_id, _FIELDS, self.after, self._take)

    def _take(self, event: Any) -> Any:
        """None is a heartbeat."""
        ours = event is not None and event["sessionId"] == self.chat_id
        fresh = ours and event["number"] > self.seen
        if ours:
            self._show(event)
        if event is None or (fresh and event["type"] in _PAUSES):
            chat = self._standing()
            if not chat["working"] and chat["lastNumber"] <= self.seen:
                return chat
        self.after = (event and event["cursor"]) or self.after
        return None

    def _show(self, event: Any) -> None:
        kind, name = event["type"], event["agent"] or (event["actor"] or "").partition(":")[2]
        if event["number"] < self.seen + (kind != "text"):
            return
        if kind == "text":
            self._write(name, self.streamed + event["text"])
            return
        self.seen = event["number"]
        if kind == "model_answered":
            self._write(name, event["said"] or "")
            self._calls[name] = [call["name"] for call in event["calls"]]
        if self.streamed:
            self._end_line()
        if kind == "tool_returned":
            call = (self._calls.get(name) or ["A call"]).pop(0)
            if event["failed"] or call not in _SHOWN_OTHERWISE:
                _print(_result(call, event["detail"], failed=event["failed"]))
        elif kind in _TOLD:
            _print(f"\n— {event['text']}")
        elif kind == "turn_ended" and event["failed"]:
            _print(f"{name}: {event['detail']}")
        self.form_id = event["formId"] or self.form_id

    def _write(self, name: str, text: str) -> None:
        """Prints what is not on the screen yet. A retried answer starts again."""
        if not text.startswith(self.streamed):
            self._end_line()
        start = "" if self.streamed or not text else f"\n{name}: "
        print(output.plain(start + text[len(self.streamed) :]), end="", flush=True)
        self.streamed = text

    def _end_line(self) -> None:
        print(flush=True)
        self.streamed = ""

    def _reply(self) -> bool:
        """Gets one thing from the person. Returns whether an agent starts because of it."""
        client, project_id = self.client, self.project_id
        for action in waiting.actions(client, project_id):
            if action["session_id"] == self.chat_id:
                return self._decide(action)
        questions = waiting.questions(client, project_id) if self.form_id else []
        if form := [each for each in questions if each["form_id"] == self.form_id]:
            return self._answer(form[0], last=len(form) == 1)
        offers = [each for each in waiting.handoffs(client, project_id) if each["chat_id"] == self.chat_id]
        if offers:
            _print(f"\n{waiting.offered(offers[0])}")
        text = self.hear("Enter accepts, or write back> " if offers else FREE).strip()
        if offers and text.lower() in ("", *YES):
            return self._accepted(
                client.change(project_id, "acceptHandoff", "{ warnings }", id=offers[0]["id"])
            )
        return self._say(text)

    def _decide(self, action: Any) -> bool:
        _print(f"\n{waiting.card(action)}")
        text = self.hear(APPROVE).strip()
        if _is_command(text):
            return self._say(text)
        if text:
            decision = {"approve": text.lower() in YES, "reason": "" if text.lower() in YES + NO else text}
            self.client.change(self.project_id, "decideAction", "", id=action["id"], **decision)
        return bool(text)

    def _answer(self, question: Any, *, last: bool) -> bool:
        _print(f"\n{waiting.asked(question)}")
        text = self.hear("Enter takes the suggestion> ").strip()
        if _is_command(text):
            return self._say(text)
        numbered = {str(number): each for number, each in enumerate(question["options"], 1)}
        text = text if text in question["options"] else numbered.get(text, text)
        # An answer is final, so a slip of the finger must not become one.
        if numbered and text.isdecimal() and text not in question["options"]:
            _print(f"There is no option {text}. Give 1 to {len(numbered)}, or answer in words.")
            return False
        self.client.change(self.project_id, "answerQuestion", "{ id }", id=question["id"], answer=text)
        return last

    def _accepted(self, acceptance: Any) -> bool:
        for warning in acceptance["warnings"]:
            _print(warning)
        return True

    def _say(self, text: str) -> bool:
        if text == "/ready":
            acceptance = self._change("declareReady", "{ warnings }")
            self.form_id = None
            return self._accepted(acceptance)
        if text == "/close":
            return bool(self._change("closeChat", "{ id }"))
        if not text or (text.startswith("/") and " " not in text):
            _print(HELP)
            return False
        agent, _, rest = text[1:].partition(" ") if text.startswith("@") else ("", "", text)
        return bool(self._change("sendMessage", agent=agent, text=rest))


def _is_command(text: str) -> bool:
    return text in _COMMANDS or text.startswith("@")


def _result(call: str, detail: str, *, failed: bool) -> str:
    """What was recorded, a line for each thing. What was only read is not repeated."""
    lines = detail.strip().split("\n")
    most = 1 if call.startswith("read_") else MAX_RESULT_LINES
    shown = [textwrap.shorten(line, MAX_LINE_CHARACTERS, placeholder="…") for line in lines[:most]]
    more = f" … {len(lines) - most} more lines" if len(lines) > most else ""
    return f"  {call}{' failed' * failed}: " + "\n    ".join(shown) + more


def _print(text: str) -> None:
    print(output.plain(text), flush=True)

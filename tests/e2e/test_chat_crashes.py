"""A chat, and the learning rounds after it, record everything once, whichever process dies."""

from collections import Counter
from dataclasses import replace

import pytest

from support import aftermath
from support.chats import HAND_OVER, IDEA, module, plan, story
from support.crashes import KILLS, SHORT_LEASES, Saboteur, WatchedRun, until
from support.repositories import APPROVE, DONE, Repository, is_review, together, write
from tallyworks.cli.samples.shortener import speaker
from tallyworks.scripted import ScriptedProvider, call
from tallyworks.v1.actions_pb2 import RULING_ASK

SANDBOX = {
    "image": "python:3",
    "reason": "It is enough.",
    "setup": "sleep 0.3",
    "test": "python3 -m unittest",
}
SAID = {"observation": "It asked twice.", "suggestion": "Ask once.", "confidence": 0.7, "evidence": [3]}
SKILL = {"skill": "testing", "level": 4, "reason": "Asks for tests.", "evidence": [1]}
PLAY = {
    "ideation": [
        call("ask_form", questions=[{"text": "Which currency?", "suggestion": "Euros"}]),
        call("ask_form", questions=[{"text": "Who may print?", "suggestion": "Anyone"}]),
        together(IDEA, HAND_OVER),
    ],
    "product-owner": [call("write_stories", stories=[story("Sums", "Add")]), HAND_OVER],
    "architect": [
        call("save_modules", modules=[module("sums")]),
        together(
            call(
                "save_contracts",
                contracts=[{"module": "sums", "offers": [{"kind": "data", "signature": "Sum"}]}],
            ),
            call("assign_modules", assignments=[{"module": "sums", "work": ["Sums"]}]),
        ),
        together(call("record_decision", title="Count cents", text="They are exact."), HAND_OVER),
    ],
    "infra-lead": [call("start_sandbox", **SANDBOX), HAND_OVER],
    "dev-lead": [plan(sums=1)],
    "Add": [together(write(), DONE)],
    "retrospective": [call("record_hypotheses", hypotheses=[SAID | {"target": "ideation"}])],
    "profiler": [
        call("propose_instruction", target="dev", sentence="Test more."),
        call("record_profile", skills=[SKILL]),
    ],
}
ANSWERS = sum(map(len, PLAY.values())) + 1
LEARNERS = ("retrospective", "profiler")


def agents(request):
    if is_review(request):
        return APPROVE
    name = speaker(request)
    return replace(PLAY[name][request.step], delay_s=2 if name in LEARNERS else 0.3)


class WatchedChat(WatchedRun):
    """Also plays the person, who agrees to whatever waits."""

    def get(self, name, selection):
        return self.api.ask(f'{{ {name}(projectId: "{self.project_id}") {selection} }}')

    def agree(self):
        for question in self.get("questions", "{ nodes { id } }")["nodes"]:
            self.api.change(self.project_id, "answerQuestion", "{ id }", id=question["id"])
        for offer in self.get("handoffs", "{ id }"):
            self.api.change(self.project_id, "acceptHandoff", "{ warnings }", id=offer["id"])
        for action in self.get("pendingActions", "{ nodes { id kind } }")["nodes"]:
            if action["kind"] != "instructions":
                self.api.change(self.project_id, "decideAction", "", id=action["id"], approve=True)

    def look(self):
        (last,) = self.latest(1)
        if last["type"] != "session_closed":
            chat = self.get("chat", "{ working }")
            return last["number"], set(chat["working"]) or {"the person"}
        history = [each["type"] for each in self.get("history", "{ nodes { type } }")["nodes"]]
        unfinished = {"retrospective"} if history.count("session_closed") < 2 else set()
        unfinished |= set() if "profile_updated" in history else {"profiler"}
        return (last["number"], len(history)), unfinished or None

    def has_moved(self, seen):
        self.agree()
        place, moments = self.look()
        return place != seen or not moments

    def needs_no_worker(self, last):
        waits = last.action_proposed.decision.ruling == RULING_ASK
        return waits or last.WhichOneof("body") in ("turn_ended", "session_closed")


def check_records(watched, log):
    assert [event["number"] for event in log] == list(range(1, len(log) + 1))
    assert not [event for event in log if event["failed"] or event["type"] == "retry_scheduled"]
    kinds = Counter(event["type"] for event in log)
    once = {
        "form_asked": 2,
        "handoff_offered": 4,
        "handoff_settled": 4,
        "work_queued": 2,
        "sandbox_changed": 1,
    }
    assert {kind: kinds[kind] for kind in once} == once
    for name, key in (("rules", "R1"), ("stories", "S1")):
        assert watched.get(name, "{ nodes { key } }")["nodes"] == [{"key": key}]
    assert len(watched.get("hypotheses", "{ nodes { id } }")["nodes"]) == 1
    assert until(lambda: watched.get("pendingActions", "{ nodes { kind } }")["nodes"], "the proposal") == [
        {"kind": "instructions"}
    ]
    runs = watched.get("runs", "{ nodes { budgetUsd reason tickets { outcome reason } } }")["nodes"]
    ended = [(run["budgetUsd"], [each["outcome"] for each in run["tickets"]]) for run in runs]
    assert ended == [("7.00", ["READY", "READY"])], str(runs)


def harassed_chat(tallyworks, saboteur, provider, folder):
    """Returns what it counted."""
    repository = Repository.make(folder)
    provider.bill.clear()
    project = f'createProject(name: "{folder.name}", repository: "{repository.path}", budgetUsd: "40")'
    project_id = tallyworks.api.ask(f"mutation {{ {project} {{ id }} }}")["id"]
    watched = WatchedChat(tallyworks, project_id)
    chat = tallyworks.api.change(project_id, "startChat", "{ id }", text="Invoices", model="acme/scripted")
    watched.session_id = chat["id"]

    saboteur.harass(watched)
    while (now := until(watched.look, "the log"))[1]:
        until(lambda: watched.has_moved(now[0]), "the work to get further")
    until(lambda: watched.get("run", "{ resting }")["resting"], "the run to rest")
    saboteur.await_health()

    check_records(watched, aftermath.log_of(tallyworks, project_id, chat["id"]))
    ledger = aftermath.ledger_of(tallyworks, project_id)
    aftermath.check_ledger(provider, ledger, ANSWERS)
    assert not provider.refusals
    assert aftermath.held_micros(tallyworks, project_id) == 0
    return Counter(chats=1, **aftermath.money_of(provider, ledger))


@pytest.mark.long
@pytest.mark.timeout(300 + 30 * KILLS)
def test_chats_and_rounds_lose_nothing_and_repeat_nothing_whatever_is_killed(fresh, tmp_path):
    fresh.environment |= SHORT_LEASES | {"TALLYWORKS_LEARNING_DELAY_S": "0.5"}
    fresh.up()
    saboteur, totals = Saboteur(fresh), Counter()
    with ScriptedProvider(agents) as provider, saboteur.reporting(tmp_path):
        # Otherwise one call holds a round's whole budget, and metering's death then ends the round.
        fresh.add_provider("acme", provider, "anthropic", facts=("--max-output", "500"))
        while saboteur.to_do:
            totals += harassed_chat(fresh, saboteur, provider, tmp_path / f"chat-{totals['chats'] + 1}")
    print(dict(totals))

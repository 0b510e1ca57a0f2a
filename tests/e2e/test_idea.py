"""From an idea to a merged, running application, through GraphQL only."""

import asyncio
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection

import pytest

from support.installation import installed
from support.repositories import Repository
from tallyworks.cli.samples import shortener
from tallyworks.scripted import Call, Reply, ScriptedProvider, call

STORY = {"epic": "Short links", "definition_of_ready": "Nothing", "definition_of_done": "It is tested"}


class Team:
    """The demo's team, with everything that can happen on the way."""

    def __init__(self):
        self.skeleton_may_go_on = threading.Event()
        self.told = []

    async def __call__(self, request):
        name, said = shortener.speaker(request), "\n".join(each.text for each in request.messages)
        self.told.append(said)
        while name == "Keep links in a database" and not self.skeleton_may_go_on.is_set():
            await asyncio.sleep(0.05)
        if "submit_verdict" in request.tools:
            return self.review(name, said) or shortener.script(request)
        return self.work(request, name, said) or shortener.script(request)

    def review(self, name, said):
        if name == "Read a count" and "What the last review asked for" not in said:
            return call("submit_verdict", verdict="request_changes", summary="Say what None means.")
        if name == "Redirect a visitor" and "Now give your verdict" not in said:
            asked = {"question": "Is the redirect permanent?", "suggestion": "No"}
            return call("submit_verdict", verdict="needs_decision", summary="Browsers cache it.", **asked)
        return None

    def work(self, request, name, said):
        if "Also an alias" in said or name == "Choose an alias":
            return SECOND_IDEA[name][request.step](request)
        if name == "ideation" and request.step == 1:
            reply = shortener.script(request)
            rules = reply.calls[0].arguments["rules"]
            again = rules[2] | {"title": "EVERY  visit is counted"}
            return Reply(calls=[Call("record_rules", {"rules": [*rules, again]}), *reply.calls[1:]])
        if name == "product-owner" and request.step == 1:
            edit = {"edits": "S3", "requirements": ["GET /CODE/clicks gives the number as plain text"]}
            calls = [Call("write_stories", {"stories": [edit]}), Call("promote_stories", {"stories": ["S3"]})]
            return Reply(calls=calls)
        if name == "dev-lead" and "Faster" in said:
            asked = call("request_developer", module="store", reason="Three tickets wait for nothing.")
            return Reply("It has one more.") if request.step else asked
        if name == "Read a count" and request.step == 2:
            return call(
                "edit_file",
                path="store/counts.py",
                old="code):\n",
                new='code):\n    """None if unknown."""\n',
            )
        return None


def answer(*calls):
    return lambda request: Reply(calls=[Call(name, arguments) for name, arguments in calls])


def hand_over(to=""):
    return "offer_handoff", {"summary": "Also an alias.", "to": to}


ALIAS = (
    "def alias(db, code, name):\n    db.execute('UPDATE links SET code = ? WHERE code = ?', (name, code))\n"
)
SECOND_IDEA = {
    "ideation": [
        answer(
            (
                "record_rules",
                {"rules": [{"title": "A link may have an alias", "description": "One.", "messages": [3]}]},
            ),
            ("write_brief", {"text": "Links, their counts and their aliases."}),
            hand_over(),
        )
    ],
    "product-owner": [
        answer(
            (
                "write_stories",
                {
                    "stories": [
                        STORY
                        | {
                            "title": "Name a link",
                            "rules": ["R4"],
                            "requirements": ["An alias replaces the code"],
                        }
                        | {"tickets": [{"title": "Choose an alias", "description": "Rename a code."}]}
                    ]
                },
            ),
            hand_over(),
        )
    ],
    "architect": [
        answer(
            ("assign_modules", {"assignments": [{"module": "store", "work": ["S4"]}]}), hand_over("dev-lead")
        )
    ],
    "dev-lead": [
        answer(
            (
                "propose_plan",
                {
                    "summary": "One ticket.",
                    "staffing": [{"module": "store", "developers": 1, "reason": "One."}],
                },
            )
        )
    ],
    "Choose an alias": [
        answer(
            ("write_file", {"path": "store/aliases.py", "content": ALIAS}),
            ("report_done", {"summary": "Aliases."}),
        )
    ],
}


class Person:
    def __init__(self, tallyworks, project_id):
        self.tallyworks = tallyworks
        self.project_id = project_id

    def get(self, name, selection, more=""):
        return self.tallyworks.api.ask(f'{{ {name}(projectId: "{self.project_id}" {more}) {selection} }}')

    def do(self, name, selection="", **arguments):
        return self.tallyworks.api.change(self.project_id, name, selection, **arguments)

    def until(self, look):
        deadline = time.monotonic() + 240
        while not (found := look()):
            if time.monotonic() > deadline:
                chat = self.get("chat", "{ id }")["id"]
                log = self.get(
                    "events", "{ nodes { text detail } }", f'sessionId: "{chat}" latest: true first: 8'
                )
                pytest.fail(f"{log}\n{self.get('runs', '{ nodes { tickets { title outcome reason } } }')}")
            time.sleep(0.2)
        return found

    def offer(self, target):
        return self.until(
            lambda: [each for each in self.get("handoffs", "{ id target }") if each["target"] == target]
        )[0]

    def accept(self, target):
        self.do("acceptHandoff", "{ warnings }", id=self.offer(target)["id"])

    def action(self):
        (action,) = self.until(
            lambda: self.get("pendingActions", "{ nodes { id kind what maxCostUsd } }")["nodes"]
        )
        return action

    def approve(self, kind):
        action = self.action()
        assert action["kind"] == kind
        self.do("decideAction", id=action["id"], approve=True)
        return action

    def questions(self):
        return self.until(lambda: self.get("questions", "{ nodes { id formId text } }")["nodes"])

    def stories(self):
        return {
            each["key"]: each["state"] for each in self.get("stories", "{ nodes { key state } }")["nodes"]
        }

    def merge_all(self, count):
        def ready():
            run = self.get("run", "{ resting developers { name } tickets { ticketId outcome developer } }")
            return (
                run["resting"] and [each["outcome"] for each in run["tickets"]] == ["READY"] * count and run
            )

        run = self.until(ready)
        for ticket in run["tickets"]:
            self.do("merge", "{ state }", ticket=ticket["ticketId"])
        return run


def test_an_idea_becomes_a_running_application_and_a_second_amends_it(tmp_path):
    repository, team = Repository.make(tmp_path / "links", shortener.FILES), Team()
    with installed() as tallyworks, ScriptedProvider(team) as provider:
        tallyworks.up()
        model = tallyworks.add_provider("acme", provider, "anthropic")
        project = f'createProject(name: "links", repository: "{repository.path}", budgetUsd: "40")'
        person = Person(tallyworks, tallyworks.api.ask(f"mutation {{ {project} {{ id }} }}")["id"])
        person.do("updateWorkSettings", "{ devCeiling }", devCeiling=2)
        first_chat = person.do("startChat", "{ id }", text=shortener.IDEA, model=model)["id"]

        questions = person.questions()
        answers = " ".join(f'{{ question: "{each["id"]}" }}' for each in questions)
        form = f'projectId: "{person.project_id}", formId: "{questions[0]["formId"]}", answers: [{answers}]'
        tallyworks.api.ask(f"mutation {{ answerForm({form}) {{ answer }} }}")
        # The duplicate rule is refused, so the same answer's handoff is not made, and the person decides.
        person.until(lambda: any("Number 4 was not saved" in said for said in team.told))
        person.do("declareReady", "{ warnings }")
        assert len(person.get("rules", "{ nodes { key } }")["nodes"]) == 3

        person.accept("architect")
        person.offer("infra-lead")
        assert set(person.stories().values()) == {"READY"}
        person.do("returnStory", "{ state }", story="S3", reason="Say in which format.")
        person.until(lambda: person.stories()["S3"] == "READY")
        person.accept("infra-lead")
        assert "python:3.13-slim" in person.approve("sandbox")["what"]
        person.accept("dev-lead")

        shown = person.action()
        tallyworks.run("down")
        tallyworks.up()
        assert person.approve("plan") == shown
        # Six tickets at 2, two skeletons at 4, and a quarter more for the gates.
        assert shown["maxCostUsd"] == "25.00"
        person.until(lambda: person.get("chat", "{ state }", f'chatId: "{first_chat}"')["state"] == "CLOSED")

        person.do("startChat", "{ id }", text="Faster, please.", agent="dev-lead", model=model)
        assert "2 running, 3 wanted, and the ceiling is 2" in person.approve("developer")["what"]
        person.until(lambda: "dev-store-2" in str(person.get("run", "{ developers { name } }")))
        team.skeleton_may_go_on.set()
        person.do("closeChat", "{ id }")
        (parked,) = person.questions()
        assert parked["text"] == "Is the redirect permanent?"
        person.do("answerQuestion", "{ id }", id=parked["id"])

        run = person.merge_all(10)
        developers = {each["developer"] for each in run["tickets"]}
        assert {"dev-store", "dev-store-2", "dev-web", "infra-workflows"} <= developers
        assert set(person.stories().values()) == {"DONE"}
        for path in ("Dockerfile", "docs/decisions/0001-keep-links-in-sqlite.md"):
            assert repository.read("main", path)
        assert b"None if unknown" in repository.read("main", "store/counts.py")
        assert clicks_after_two_visits(repository.path, tmp_path) == "2"

        person.do("startChat", "{ id }", text="Also an alias for a link", model=model)
        for target in ("product-owner", "architect", "dev-lead"):
            person.accept(target)
        # The module has its skeleton, so this ticket is not doubled.
        assert person.approve("plan")["maxCostUsd"] == "2.50"
        person.merge_all(1)
        assert repository.read("main", "store/aliases.py")
        assert person.stories() == dict.fromkeys(("S1", "S2", "S3", "S4"), "DONE")
        assert not provider.refusals
        firsts = [each for each in provider.requests if "report_done" in each.tools and not each.step]
        assert max(each.size for each in firsts) <= 5000


def clicks_after_two_visits(folder, scratch):
    command = [sys.executable, "-B", "-m", "web", scratch / "links.db", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            port = int(server.stdout.readline())

            def send(*request):
                connection = HTTPConnection("127.0.0.1", port)
                connection.request(*request)
                response = connection.getresponse()
                return response.getheader("Location") or response.read().decode()

            code = send("POST", "/links", "https://example.org/long")
            assert [send("GET", f"/{code}") for _ in range(2)] == ["https://example.org/long"] * 2
            return send("GET", f"/{code}/clicks")
        finally:
            server.kill()

"""From an idea to a link shortener. `shortener.toml` has what each agent says and writes."""

import re
import tomllib
from importlib.resources import files

from tallyworks.scripted import Call, Reply, Request, call

IDEA = "A link shortener with click counts"
FILES = {"README.md": "# Links\n"}
TEST = "python3 -m unittest discover"
PLAY = tomllib.loads(files(__package__).joinpath("shortener.toml").read_text(encoding="utf-8"))


def speaker(request: Request) -> str:
    """The planning agent that is asked, or else the ticket's title."""
    if planner := re.search(r"^You are (?:the )?([a-z-]+)\. ", request.system, re.MULTILINE):
        return planner[1]
    return request.messages[0].text.removeprefix("# Ticket: ").partition("\n")[0]


def script(request: Request) -> Reply:
    name = speaker(request)
    if "submit_verdict" in request.tools:
        return call("submit_verdict", verdict="approve", summary="It does what the ticket asks, with a test.")
    if name in PLAY["files"] and request.step:
        return call("report_done", summary=f"{name}.")
    if name in PLAY["files"]:
        writes = [
            Call("write_file", {"path": path, "content": text}) for path, text in PLAY["files"][name].items()
        ]
        return Reply(calls=[*writes, Call("terminal", {"command": TEST})])
    replies = PLAY["agents"].get(name, [])
    if request.step >= len(replies):
        return Reply("The demo's script has ended.")
    heard = [
        int(number) for each in request.messages for number in re.findall(r"^\[Message (\d+)", each.text)
    ]
    calls = {tool: arguments for tool, arguments in replies[request.step].items() if tool != "says"}
    if "record_rules" in calls:
        calls["record_rules"] = {
            "rules": [rule | {"messages": heard} for rule in calls["record_rules"]["rules"]]
        }
    return Reply(replies[request.step]["says"], [Call(*each) for each in calls.items()])

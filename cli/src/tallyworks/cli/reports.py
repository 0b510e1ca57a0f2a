"""A run's report: as text, as Markdown and as JSON."""

import re
import textwrap
from collections import Counter, defaultdict
from typing import Any

from tallyworks.cli import output
from tallyworks.cli.client import Client

RUN_QUERY = """query($project: ID!, $run: ID) { run(projectId: $project, runId: $run) {
    id resting reason model base baseBranch budgetUsd spentUsd failure { reason }
    tickets {
        ticketId title outcome reason branch commit url costUsd review question failure { origin code }
        change { files insertions deletions }
        evidence { result summary flags newFailures run { command exitCode } }
        scan { notScanned findings { path line message blocking waived } }
    }
} }"""
DONE = ("READY", "MERGED")
MAX_LISTED = 5


def load(client: Client, project_id: str, run_id: str | None) -> Any:
    return client.ask(RUN_QUERY, project=project_id, run=run_id)


def working(client: Client, project_id: str) -> list[str]:
    """The ids of the runs that are not at rest, oldest first."""
    query = """query($project: ID!, $after: String) {
        runs(projectId: $project, first: 200, after: $after) { nodes { id resting } pageInfo { endCursor } }
    }"""
    return [run["id"] for run in client.nodes(query, project=project_id) if not run["resting"]]


def _facts(ticket: Any) -> list[tuple[str, str]]:
    repeats_tests = ticket["evidence"] and ticket["reason"] == ticket["evidence"]["summary"]
    facts = [] if repeats_tests else [("Reason", ticket["reason"])]
    if ticket["branch"]:
        change = ticket["change"]
        size = (
            f" ({change['files']} changed, +{change['insertions']} -{change['deletions']})" if change else ""
        )
        facts.append(("Branch", ticket["branch"] + size))
        facts.append(("Page", ticket["url"]))
    if evidence := ticket["evidence"]:
        command = (
            f" (`{evidence['run']['command']}` on {ticket['commit'][:12]})"
            if evidence["run"]["command"]
            else ""
        )
        facts.append(("Tests", evidence["summary"] + command))
        facts += [("Flag", flag) for flag in evidence["flags"]]
    facts.append(("Review", ticket["review"]))
    if scan := ticket["scan"]:
        found = [
            f"{each['path']}:{each['line']}: {each['message']}" + " (waived)" * each["waived"]
            for each in scan["findings"][:5]
        ]
        skipped = (
            f" Checked for secrets only: {', '.join(scan['notScanned'][:5])}." if scan["notScanned"] else ""
        )
        facts.append(("Scan", ("\n".join(found) or "No findings.") + skipped))
    if ticket["costUsd"] and ticket["outcome"] not in ("NOT_STARTED", "WORKING"):
        facts.append(("Cost", f"${ticket['costUsd']}"))
    return [(name, text) for name, text in facts if text]


def _total(run: Any) -> str:
    counts = Counter(output.words(ticket["outcome"]) for ticket in run["tickets"])
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return f"{tally}. Spent ${run['spentUsd']} of ${run['budgetUsd']}." if run["spentUsd"] else f"{tally}."


def _sections(run: Any) -> tuple[list[Any], dict[str, list[Any]]]:
    """The tickets to show one by one, and by reason the crowds that did not start, which would bury them."""
    idle = defaultdict(list)
    for ticket in run["tickets"]:
        if ticket["outcome"] == "NOT_STARTED" and not ticket["branch"]:
            idle[ticket["reason"]].append(ticket)
    crowds = {reason: tickets for reason, tickets in idle.items() if len(tickets) > MAX_LISTED}
    crowded = {ticket["ticketId"] for tickets in crowds.values() for ticket in tickets}
    return [ticket for ticket in run["tickets"] if ticket["ticketId"] not in crowded], crowds


def _remedy(run: Any, blocked: Any) -> str:
    failure = blocked["failure"] or {}
    if failure.get("code") == "BUDGET" and "--project" in blocked["reason"]:
        return f"Add money: tallyworks budget set USD --project NAME, then resume --run {run['id']}"
    if failure.get("code") == "BUDGET":
        return f"Add money: tallyworks top-up USD --run {run['id']}"
    if failure.get("code") == "CANCELLED" or failure.get("origin") == "INFRA":
        return f"Go on: tallyworks resume --run {run['id']}"
    if blocked["scan"] and any(each["blocking"] for each in blocked["scan"]["findings"]):
        return (
            f'Accept the findings, if that code is meant: tallyworks waive {blocked["ticketId"][-8:]} "WHY"'
        )
    return f'Try again: tallyworks unblock {blocked["ticketId"][-8:]} --note "..."'


def _next_steps(run: Any) -> list[str]:
    def first(outcome: str) -> Any:
        return next((each for each in run["tickets"] if each["outcome"] == outcome), None)

    steps = []
    if ready := first("READY"):
        steps.append(f"Look: tallyworks repo diff {ready['ticketId'][-8:]}")
        several = sum(each["outcome"] == "READY" for each in run["tickets"]) > 1
        steps.append(f"Merge: tallyworks merge {ready['ticketId'][-8:]}" + ", or merge --all" * several)
    if first("WAITING"):
        steps.append("Decide: tallyworks inbox")
    remedies: dict[str, str] = {}
    for remedy in (_remedy(run, each) for each in run["tickets"] if each["outcome"] == "BLOCKED"):
        remedies.setdefault(remedy.partition(":")[0], remedy)
    return [*steps, *remedies.values()]


def _indented(facts: list[tuple[str, str]]) -> list[str]:
    return [*(f"  {name:<7}" + textwrap.indent(text, " " * 9).lstrip() for name, text in facts if text), ""]


def as_text(run: Any, steps: list[str] | None = None) -> str:
    lines = []
    tickets, crowds = _sections(run)
    for ticket in tickets:
        lines.append(
            f"{output.words(ticket['outcome']).upper()}  {ticket['title']}  [{ticket['ticketId'][-8:]}]"
        )
        lines += _indented(_facts(ticket))
    for reason, crowd in crowds.items():
        lines.append(f"NOT STARTED  {len(crowd)} tickets")
        titles = "\n".join(ticket["title"] for ticket in crowd[:MAX_LISTED])
        lines += _indented([("Reason", reason), ("First", titles)])
    return "\n".join([*lines, _total(run), *(steps or _next_steps(run))])


def _escaped(text: str) -> str:
    """Titles and summaries come from people and models, and must stay text."""
    return re.sub(r"[\\`*_\[\]<>|&~#]", r"\\\g<0>", " ".join(text.split()))


def as_markdown(run: Any) -> str:
    lines = ["# Run report", "", f"{_total(run)} Model: {_escaped(run['model'])}. {_escaped(run['reason'])}"]
    tickets, crowds = _sections(run)
    for ticket in tickets:
        lines += ["", f"## {output.words(ticket['outcome']).capitalize()}: {_escaped(ticket['title'])}", ""]
        lines += [f"- **{name}:** {_escaped(text)}" for name, text in _facts(ticket)]
    for reason, crowd in crowds.items():
        lines += ["", f"## Not started: {len(crowd)} tickets", "", _escaped(reason), ""]
        lines += [f"- **{ticket['ticketId'][-8:]}:** {_escaped(ticket['title'])}" for ticket in crowd]
    return "\n".join(lines)


def as_document(run: Any) -> dict[str, Any]:
    tickets = [
        {
            "id": ticket["ticketId"],
            "title": ticket["title"],
            "outcome": "ready" if ticket["outcome"] in DONE else ticket["outcome"].lower(),
            "merged": ticket["outcome"] == "MERGED",
            "branch": ticket["branch"],
            "commit": ticket["commit"],
            "url": ticket["url"],
            "cost_usd": ticket["costUsd"],
            "reason": ticket["reason"],
            "change": ticket["change"],
            "tests": ticket["evidence"] and _tests(ticket["evidence"]),
            "review": ticket["review"],
            "question": ticket["question"],
        }
        for ticket in run["tickets"]
    ]
    document = {
        "id": run["id"],
        "model": run["model"],
        "budget_usd": run["budgetUsd"],
        "spent_usd": run["spentUsd"],
    }
    return document | {"tickets": tickets} | ({"error": run["failure"]["reason"]} if run["failure"] else {})


def _tests(evidence: Any) -> dict[str, Any]:
    return {
        "result": evidence["result"].lower(),
        "summary": evidence["summary"],
        "command": evidence["run"]["command"],
        "exit_code": evidence["run"]["exitCode"],
        "new_failures": evidence["newFailures"],
        "flags": evidence["flags"],
    }

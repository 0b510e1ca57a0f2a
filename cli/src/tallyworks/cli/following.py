"""Shows a run's progress and spend until it rests, and then its report."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import typer

from tallyworks.cli import output, reports
from tallyworks.cli.client import UNAVAILABLE, Client
from tallyworks.cli.output import Problem

# The platform restarts a process that dies, and the run goes on meanwhile.
PATIENCE_S = 90
SPEND_EVERY_S = 0.5
CHECK_EVERY_S = 10
MAX_LINE_CHARACTERS = 160
SHOWN = {
    "run_prepared",
    "ticket_reported",
    "retry_scheduled",
    "run_slowed",
    "model_answered",
    "history_compacted",
    "action_decided",
    "copy_restored",
    "sent_back",
    "developer_added",
    "pushed",
    "pull_request_opened",
    "tests_ran",
    "gate_decided",
    "gate_resumed",
    "budget_threshold_reached",
    "hold_exceeded",
}

_PULSE = "query($project: ID!, $run: ID) { run(projectId: $project, runId: $run) { resting spentUsd } }"


def cursor(client: Client, project_id: str) -> int:
    return int(client.ask("query($project: ID!) { eventCursor(projectId: $project) }", project=project_id))


def watch(
    client: Client, project_id: str, session_id: str, fields: str, after: int, take: Callable[[Any], Any]
) -> Any:
    """Gives `take` each event past a cursor, and None for a heartbeat, until it returns something.

    After an outage it subscribes again, from the last event that was taken. If the events since are no longer
    kept, the session's own are read from its log.
    """
    live = f"""subscription($project: ID!, $after: Count) {{
        projectEvents(projectId: $project, after: $after) {{ cursor number sessionId {fields} }}
    }}"""
    logged = f"""query($project: ID!, $session: ID, $after: String) {{
        events(projectId: $project, sessionId: $session, after: $after) {{
            nodes {{ number sessionId {fields} }} pageInfo {{ endCursor }}
        }}
    }}"""
    heard_at, overtaken = time.monotonic(), False
    # The session's latest event that was taken, and the latest that came from the log.
    number = recalled = 0

    def events() -> Iterator[Any]:
        nonlocal after, overtaken, recalled
        if overtaken:
            after = cursor(client, project_id)
            for event in client.nodes(logged, project=project_id, session=session_id, after=str(number)):
                yield event | {"cursor": after}
            overtaken, recalled = False, number
        yield from client.subscribe(live, project=project_id, after=after)

    while True:
        try:
            for event in events():
                heard_at = time.monotonic()
                in_log = event and event["cursor"] and event["sessionId"] == session_id and event["number"]
                if in_log and event["number"] <= recalled:
                    continue
                if result := take(event):
                    return result
                after = (event and event["cursor"]) or after
                number = event["number"] if in_log else number
        except Problem as problem:
            overtaken = overtaken or problem.code == "CONFLICT"
            passing = problem.code in (UNAVAILABLE, "TIMEOUT", "CONFLICT")
            if not passing or time.monotonic() - heard_at > PATIENCE_S:
                raise
        time.sleep(0.5)


@dataclass
class Follower:
    client: Client
    project_id: str
    run_id: str
    after: int
    name_tickets: bool = False
    # None for someone who may not see it.
    spent_usd: str | None = None
    checked_at: float = -math.inf

    def until_rest(self) -> Any:
        """Returns the run's report."""

        def take(event: Any) -> Any:
            return self._take(event) and reports.load(self.client, self.project_id, self.run_id)

        try:
            return watch(
                self.client, self.project_id, self.run_id, "type text actor ticketId", self.after, take
            )
        except Problem as problem:
            raise Problem(f"{problem} The run is safe: `tallyworks follow` picks it up.") from None

    def _take(self, event: Any) -> bool:
        """Shows an event. Streamed text counts as a heartbeat. Returns whether the run rests."""
        age_s = time.monotonic() - self.checked_at
        if event is None or event["cursor"] is None:
            return age_s > CHECK_EVERY_S and self.rests()
        if event["sessionId"] == self.run_id and event["type"] == "run_rested" and self.rests():
            return True
        if event["sessionId"] in (None, self.run_id) and event["type"] in SHOWN:
            if age_s > SPEND_EVERY_S:
                self.rests()
            self._show(event)
        self.after = event["cursor"]
        return False

    def rests(self) -> bool:
        pulse = self.client.ask(_PULSE, project=self.project_id, run=self.run_id)
        self.spent_usd, self.checked_at = pulse["spentUsd"], time.monotonic()
        return bool(pulse["resting"])

    def _show(self, event: Any) -> None:
        kind, _, name = (event["actor"] or "").partition(":")
        lines = event["text"].splitlines()
        if kind == "agent":
            text = f"{name}: {' '.join(event['text'].split())}"
            lines = [text if len(text) <= MAX_LINE_CHARACTERS else f"{text[: MAX_LINE_CHARACTERS - 1]}…"]
        ticket = f"[{event['ticketId'][-8:]}] " if self.name_tickets and event["ticketId"] else ""
        spent = f"${self.spent_usd:<9} " if self.spent_usd else ""
        for line in lines:
            output.note(f"{spent}{ticket}{line}")


def follow_own(follower: Follower) -> Any:
    """For the command that started the run: Ctrl-C stops the spending."""
    try:
        return follower.until_rest()
    except KeyboardInterrupt:
        stop = "mutation($project: ID!, $run: ID) { stopRun(projectId: $project, runId: $run) { resting } }"
        run = follower.client.ask(stop, project=follower.project_id, run=follower.run_id)
        output.note(
            "\nStopping. The work so far is being saved to its branch, and `tallyworks resume` goes on."
        )
        if run["resting"]:
            return reports.load(follower.client, follower.project_id, follower.run_id)
        return follower.until_rest()


def finish(run: Any, as_json: bool, steps: list[str] | None = None) -> None:
    """Prints the report, and exits with the status that it earns."""
    if not as_json and run["failure"] and not any(ticket["branch"] for ticket in run["tickets"]):
        raise Problem(run["failure"]["reason"])
    output.note("")
    output.result(as_json, reports.as_document(run), reports.as_text(run, steps))
    if run["failure"]:
        if as_json:
            output.note(run["failure"]["reason"])
        raise typer.Exit(output.WRONG_USAGE)
    if any(ticket["outcome"] not in reports.DONE for ticket in run["tickets"]):
        raise typer.Exit(output.FELL_SHORT)

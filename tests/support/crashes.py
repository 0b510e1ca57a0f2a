"""Kills and freezes the processes of one installation at random moments of its runs."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import grpc

from tallyworks.cli.local import environment, health
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.output import Problem
from tallyworks.v1.common_pb2 import ACTOR_KIND_SYSTEM, Actor, Page, Scope
from tallyworks.v1.execution_pb2 import ListEventsRequest
from tallyworks.v1.execution_pb2_grpc import ExecutionServiceStub

FREEZE = "freeze"
VICTIMS = ("gateway", "execution", "broker", "backlog", "metering", "catalog", "postgres", "nats", FREEZE)
SHORT_LEASES = {"TALLYWORKS_LEASE_S": "2", "TALLYWORKS_METERING_LEASE_S": "2"}
STALLED_S = 120
MAX_PAUSE_S = 0.7
SYSTEM = Actor(kind=ACTOR_KIND_SYSTEM)

_LATEST = """query($project: ID!, $count: Int!) {
    events(projectId: $project, latest: true, first: $count) { nodes { number type actor ticketId text } }
}"""

# What is under way after an event, by its type or by how an action's text begins.
_STAGES = {
    "run_started": "baseline",
    "ticket_reported": "setup",
    "model_asked": "model call",
    "model_answered": "edit",
    "Run the setup": "setup",
    "Run:": "command",
    "Commit": "commit",
    "Push": "push",
    "pull_request_opened": "tests",
    "gate_decided": "scan",
}


def stage_after(event):
    if event["actor"] == "agent:qa-lead":
        return "review"
    said = event["text"] if event["type"] == "action_proposed" else event["type"]
    return next((stage for start, stage in _STAGES.items() if said.startswith(start)), "other")


def until(condition, what):
    """The condition's first true value. A gateway that is out of reach counts as false."""
    deadline = time.monotonic() + STALLED_S
    problem = None
    while time.monotonic() < deadline:
        try:
            if found := condition():
                return found
        except (Problem, grpc.RpcError) as error:
            problem = error
        time.sleep(0.1)
    raise AssertionError(f"Waited {STALLED_S} s for {what}. The last error: {problem}")


class Saboteur:
    def __init__(self, tallyworks, seed, kills):
        self._tallyworks = tallyworks
        self._home = Home(tallyworks.home)
        self._random = random.Random(seed)
        rounds = range(-(-kills // len(VICTIMS)))
        self.to_do = [name for _ in rounds for name in self._random.sample(VICTIMS, len(VICTIMS))][:kills]
        self.done = Counter()
        # For each stage, the kills that came while some ticket was in it.
        self.moments = Counter()

    def harass(self, project_id):
        """Until the run rests or no kill is left. Between two kills the run must get further."""
        seen = 0
        while self.to_do:
            until(lambda: self._has_moved(project_id, seen), "the log to grow")  # noqa: B023
            victim = self.to_do[0]
            pid = self._serving_pid("execution" if victim == FREEZE else victim)
            time.sleep(self._random.uniform(0, MAX_PAUSE_S))
            recent = until(lambda: self._latest(project_id, 60), "the log")
            if recent[-1]["type"] == "run_rested":
                return
            seen = recent[-1]["number"]
            # So that the kill is not tied to the moment at which execution answers.
            time.sleep(self._random.uniform(0, 0.03))
            if victim == FREEZE:
                self._freeze(pid, project_id)
            else:
                os.kill(pid, signal.SIGKILL)
            self.done[self.to_do.pop(0)] += 1
            self._note(victim, recent)

    def await_health(self):
        until(lambda: all(each.healthy for each in health.statuses(self._home)), "every process")

    def _note(self, victim, recent):
        last = {event["ticketId"]: event for event in recent if event["ticketId"]} or {"": recent[-1]}
        moments = {stage_after(each) for each in last.values() if not each["text"].startswith("Ready:")}
        self.moments.update(moments)
        print(
            f"{time.strftime('%T')} {self.done.total()}: {victim} at {recent[-1]['number']} {sorted(moments)}"
        )

    def _latest(self, project_id, count):
        return self._tallyworks.api.ask(_LATEST, project=project_id, count=count)["nodes"]

    def _has_moved(self, project_id, seen):
        (last,) = self._latest(project_id, 1)
        return last["number"] > seen

    def _serving_pid(self, name):
        return until(lambda: (status := health.status(self._home, name)).healthy and status.pid, name)

    def _freeze(self, pid, project_id):
        with self._second_worker() as last_event:
            os.kill(pid, signal.SIGSTOP)
            # A write that was already under way is not the second worker's.
            after_ns = time.time_ns() + 500_000_000

            def has_taken_over():
                last = last_event(project_id)
                return last.at.ToNanoseconds() > after_ns or last.HasField("run_rested")

            try:
                until(has_taken_over, "the second worker to take over")
                time.sleep(self._random.uniform(0, 2))
            finally:
                os.kill(pid, signal.SIGCONT)
            time.sleep(self._random.uniform(0.2, 1))

    @contextmanager
    def _second_worker(self):
        """Yields a function that asks it for a project's last event."""
        addresses = Addresses.of(self._home)
        address = addresses.grpc("second")
        settings = environment.for_services(self._home, addresses) | SHORT_LEASES
        token = [("authorization", f"Bearer {settings['TALLYWORKS_SERVICE_TOKEN']}")]

        def last_event(project_id):
            # A log is found by its project alone.
            scope = Scope(project_id=project_id, workspace_id="-", payer_id="-", actor=SYSTEM)
            request = ListEventsRequest(scope=scope, page=Page(size=1), latest=True)
            with grpc.insecure_channel(address) as channel:
                return ExecutionServiceStub(channel).ListEvents(request, metadata=token, timeout=5).events[0]

        with (
            self._home.open_log("second") as log,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "tallyworks.execution"],
                env=settings | {"TALLYWORKS_LISTEN_ADDRESS": address},
                stdout=log,
                stderr=log,
            ) as process,
        ):
            try:
                yield last_event
            finally:
                process.terminate()

"""Kills and freezes the processes of one installation at random moments of its work."""

import os
import random
import shutil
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
KILLS = int(os.environ.get("CRASH_KILLS", len(VICTIMS)))
SEED = int(os.environ.get("CRASH_SEED", 1))
SHORT_LEASES = {"TALLYWORKS_LEASE_S": "2", "TALLYWORKS_METERING_LEASE_S": "2"}
STALLED_S = 120
MAX_PAUSE_S = 0.7
SYSTEM = Actor(kind=ACTOR_KIND_SYSTEM)

_LATEST = """query($project: ID!, $run: ID, $count: Int!) {
    events(projectId: $project, sessionId: $run, latest: true, first: $count) {
        nodes { number type actor ticketId text }
    }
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


class WatchedRun:
    """What the saboteur must know of the work that it disturbs."""

    def __init__(self, tallyworks, project_id):
        self.api = tallyworks.api
        self.project_id = project_id
        self.session_id = ""

    def latest(self, count):
        return self.api.ask(_LATEST, project=self.project_id, run=self.session_id or None, count=count)[
            "nodes"
        ]

    def has_moved(self, seen):
        return self.latest(1)[0]["number"] != seen

    def look(self):
        """How far it is, and the stages that are under way, or None once it is over."""
        recent = self.latest(60)
        last = {event["ticketId"]: event for event in recent if event["ticketId"]} or {"": recent[-1]}
        moments = {stage_after(each) for each in last.values() if not each["text"].startswith("Ready:")}
        return recent[-1]["number"], None if recent[-1]["type"] == "run_rested" else moments

    def needs_no_worker(self, last):
        return last.HasField("run_rested")


class Saboteur:
    def __init__(self, tallyworks):
        self._home = Home(tallyworks.home)
        self._random = random.Random(SEED)
        rounds = range(-(-KILLS // len(VICTIMS)))
        self.to_do = [name for _ in rounds for name in self._random.sample(VICTIMS, len(VICTIMS))][:KILLS]
        self.done = Counter()
        # For each stage, the kills that came while some ticket was in it.
        self.moments = Counter()

    def harass(self, watched):
        """Until the work is over or no kill is left. Between two kills it must get further."""
        seen = None
        while self.to_do:
            until(lambda: watched.has_moved(seen), "the work to get further")  # noqa: B023
            victim = self.to_do[0]
            pid = self._serving_pid("execution" if victim == FREEZE else victim)
            time.sleep(self._random.uniform(0, MAX_PAUSE_S))
            seen, moments = until(watched.look, "the log")
            if moments is None:
                return
            # So that the kill is not tied to the moment at which execution answers.
            time.sleep(self._random.uniform(0, 0.03))
            if victim == FREEZE:
                self._freeze(pid, watched)
            else:
                os.kill(pid, signal.SIGKILL)
            self.done[self.to_do.pop(0)] += 1
            self.moments.update(moments)
            print(f"{time.strftime('%T')} {self.done.total()}: {victim} at {seen} {sorted(moments)}")

    @contextmanager
    def reporting(self, folder):
        """Prints what was done, and after a failure keeps the services' logs, as it may never come again."""
        started = time.monotonic()
        try:
            yield
        except BaseException:
            shutil.copytree(self._home.path / "logs", folder / "logs")
            print(f"The services' logs are in {folder / 'logs'}")
            raise
        print(
            f"Seed {SEED}, {time.monotonic() - started:.0f} s", dict(self.done), dict(self.moments), sep="\n"
        )

    def await_health(self):
        until(lambda: all(each.healthy for each in health.statuses(self._home)), "every process")

    def _serving_pid(self, name):
        return until(lambda: (status := health.status(self._home, name)).healthy and status.pid, name)

    def _freeze(self, pid, watched):
        with self._second_worker() as last_event:
            os.kill(pid, signal.SIGSTOP)
            # A write that was already under way is not the second worker's.
            after_ns = time.time_ns() + 500_000_000

            def has_taken_over():
                last = last_event(watched)
                return last.at.ToNanoseconds() > after_ns or watched.needs_no_worker(last)

            try:
                until(has_taken_over, "the second worker to take over")
                time.sleep(self._random.uniform(0, 2))
            finally:
                os.kill(pid, signal.SIGCONT)
            time.sleep(self._random.uniform(0.2, 1))

    @contextmanager
    def _second_worker(self):
        """Yields a function that asks it for the watched log's last event."""
        addresses = Addresses.of(self._home)
        address = addresses.grpc("second")
        settings = environment.for_services(self._home, addresses) | SHORT_LEASES
        token = [("authorization", f"Bearer {settings['TALLYWORKS_SERVICE_TOKEN']}")]

        def last_event(watched):
            # A log is found by its project alone.
            ids = {"project_id": watched.project_id, "session_id": watched.session_id}
            scope = Scope(**ids, workspace_id="-", payer_id="-", actor=SYSTEM)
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

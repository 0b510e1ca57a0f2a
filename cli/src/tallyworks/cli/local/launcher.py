"""Brings the platform of a home up and down."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tallyworks.cli import output
from tallyworks.cli.local import addresses, health, jobs, logs, owner, processes, supervisor
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.owner import Connection
from tallyworks.cli.local.processes import SUPERVISOR
from tallyworks.cli.local.system import ProgramError, free_port, locked
from tallyworks.cli.output import Problem

START_TIMEOUT_S = 180
EXITS_TO_GIVE_UP = 2


class StartError(Problem):
    def __init__(self, home: Home, name: str, what: str) -> None:
        log = home.log(name) if logs.tail(home.log(name)) else home.log(SUPERVISOR)
        super().__init__(f"The {name} process {what}. The end of {log}:\n\n{logs.tail(log)}")


@contextmanager
def explained(home: Home) -> Iterator[None]:
    try:
        yield
    except ProgramError as error:
        raise Problem(str(error)) from error
    except OSError as error:
        raise Problem(f"Cannot use {home.path} as TALLYWORKS_HOME: {error}") from error


def up(home: Home, port: int | None = None) -> tuple[Connection, bool]:
    """Returns once everything serves, and says whether this call started it."""
    with explained(home):
        home.create()
        with locked(home.launch_lock):
            if home.is_supervised() and (running := Addresses.of(home)):
                return _connect(home, running), False
            output.note("Starting Tallyworks...")
            try:
                return _start(home, port), True
            except BaseException as error:
                _clear(home)
                if isinstance(error, KeyboardInterrupt):
                    output.note("\nStopped while starting. Nothing is left running: run the command again.")
                raise


def down(home: Home) -> bool:
    """Says whether anything was running."""
    with explained(home):
        if not home.run.exists():
            return False
        with locked(home.launch_lock):
            was_running = any(record.process() for record in processes.recorded(home).values())
            _clear(home)
            return was_running


def attend(home: Home, announce: Callable[[], None]) -> bool:
    """Waits for Ctrl-C or `down`, and leaves nothing running. False if the supervisor ended otherwise."""
    attended = processes.recorded(home).get(SUPERVISOR)
    interrupted = False
    try:
        announce()
        while attended and attended.process():
            time.sleep(0.5)
    except KeyboardInterrupt:
        interrupted = True
    finally:
        with explained(home), locked(home.launch_lock):
            # After `down`, the home may already have another supervisor, which is not this one's to stop.
            is_left = processes.recorded(home).get(SUPERVISOR) == attended
            if is_left:
                _clear(home)
    return interrupted or not is_left


def _start(home: Home, port: int | None) -> Connection:
    while True:
        _clear(home)
        chosen = Addresses.choose(home, port)
        supervisor.start(home, jobs.prepare(home, chosen))
        try:
            return _connect(home, chosen)
        except StartError:
            # Ports are chosen seconds before they are bound: two homes that start together choose alike.
            _clear(home)
            if _is_free(chosen.http_port):
                raise


def _is_free(port: int) -> bool:
    try:
        return bool(free_port(port))
    except OSError:
        return False


def _connect(home: Home, running: Addresses) -> Connection:
    wait_until_healthy(home, jobs.STOP_ORDER, lambda name: health.status(home, name).healthy)
    connection = owner.sign_in(home, running.url)
    home.remember("url", running.url)
    return connection


def wait_until_healthy(home: Home, names: Iterable[str], is_healthy: Callable[[str], bool]) -> None:
    earlier_exits = {name: record.exits for name, record in processes.recorded(home).items()}
    deadline = time.monotonic() + START_TIMEOUT_S
    # From the last to stop to the first: if the database is at fault, it is the one that gets named.
    for name in reversed(list(names)):
        while not is_healthy(name):
            if not home.is_supervised():
                raise StartError(home, SUPERVISOR, "has ended")
            records = processes.recorded(home)
            for other, record in records.items():
                if record.exits - earlier_exits.get(other, 0) >= EXITS_TO_GIVE_UP:
                    raise StartError(home, other, "cannot start")
            if name not in records:
                raise StartError(home, name, "cannot start")
            if time.monotonic() > deadline:
                raise StartError(home, name, f"is not healthy after {START_TIMEOUT_S} s")
            time.sleep(0.05)


def _clear(home: Home) -> None:
    home.forget("url")
    supervisor.stop(home)
    addresses.release(home)

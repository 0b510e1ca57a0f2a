"""Prepares the eight processes of the platform, and says how each is started and stopped."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from tallyworks.cli import output
from tallyworks.cli.local import environment, nats, postgres, programs
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.supervisor import Job
from tallyworks.cli.local.system import ProgramError

# Callers stop before what they call, so work in flight is settled and sandboxes are removed.
STOP_ORDER = {
    "gateway": 0,
    "execution": 0,
    "broker": 1,
    "backlog": 1,
    "metering": 2,
    "catalog": 3,
    "postgres": 4,
    "nats": 4,
}


def prepare(home: Home, addresses: Addresses) -> list[Job]:
    settings = environment.for_services(home, addresses)
    with ThreadPoolExecutor() as pool:
        servers = [pool.submit(job, home, addresses) for job in (_postgres, _nats)]
        found, missing = sandbox_programs()
    for reason in missing.values():
        output.note(f"{reason}\nThe platform starts without it; see `tallyworks doctor`.")
    services = [_service(name, settings | found) for name in ("gateway", *environment.GRPC_SERVICES)]
    return [server.result() for server in servers] + services


def sandbox_programs() -> tuple[dict[str, str], dict[str, str]]:
    """By variable: the paths of the programs at hand, and the reasons why the others are not."""
    found: dict[str, str] = {}
    missing: dict[str, str] = {}
    if sys.platform != "linux" or os.environ.get("TALLYWORKS_SANDBOX") == "docker":
        return found, missing
    for variable, program in environment.SANDBOX_PROGRAMS.items():
        try:
            found[variable] = os.environ.get(variable) or str(programs.obtain(program))
        except ProgramError as error:
            missing[variable] = str(error)
    return found, missing


def _service(name: str, settings: dict[str, str]) -> Job:
    module = f"tallyworks.{name}"
    return Job(name, [sys.executable, "-P", "-m", module], settings, STOP_ORDER[name], module=module)


def _postgres(home: Home, addresses: Addresses) -> Job:
    binary = programs.obtain(programs.POSTGRES)
    postgres.prepare(binary, home.database, home.secrets().database_password)
    postgres.hand_over(addresses.postgres_sockets)
    # The last run is known to be over, but PostgreSQL would take any process with its old pid for a rival.
    (home.database / "postmaster.pid").unlink(missing_ok=True)
    settings = {"listen_addresses": "", "unix_socket_directories": str(addresses.postgres_sockets)}
    command = postgres.command(binary, home.database, settings)
    # SIGTERM would wait for every client to leave.
    return Job("postgres", command, postgres.environment(), STOP_ORDER["postgres"], signal.SIGINT)


def _nats(home: Home, addresses: Addresses) -> Job:
    folder = home.path / "nats"
    nats.prepare(folder, addresses.nats_port, home.secrets().nats_password)
    return Job("nats", nats.command(programs.obtain(programs.NATS), folder), {}, STOP_ORDER["nats"])

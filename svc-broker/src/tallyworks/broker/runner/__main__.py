"""Serves one project until it is interrupted, or the platform refuses it for good.

With the argument `check`, it only checks the folders that it was given.
"""

import asyncio
import fcntl
import hashlib
import random
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import aiohttp

from tallyworks.broker import tunnel
from tallyworks.broker.backend import LocalBackend
from tallyworks.broker.choice import choose
from tallyworks.broker.runner import dialling, mirror, repository
from tallyworks.broker.runner.options import Options
from tallyworks.broker.runner.service import Machine
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import serving
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT, ERROR_CODE_INTERNAL

FIRST_DELAY_S, LAST_DELAY_S = 0.25, 10
REQUEST_TIMEOUT_S = 30
# For another replica to take the place of a gateway that stops. If none does, the platform is down.
HANDOVER_S = 5
EXPIRE_EVERY_S = 3600


class Teller:
    """Prints what has changed, and nothing that could steer the terminal."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, text: str) -> None:
        if text != self._last:
            self._last = text
            print("".join(filter(str.isprintable, text)), file=sys.stderr, flush=True)


async def stay_connected(options: Options, machine: Machine, socket_path: str, tell: Teller) -> None:
    delay_s = FIRST_DELAY_S
    timeout = aiohttp.ClientTimeout(REQUEST_TIMEOUT_S)
    # Containers outlive a runner that was killed.
    machine.stop_all_unless_greeted(options.linger_s)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as http:
        while True:
            greetings, linger_s = machine.greetings, options.linger_s
            try:
                cause = "The connection was closed."
                if await dialling.connect(http, options, socket_path):
                    cause, linger_s = "The platform is stopping.", min(linger_s, HANDOVER_S)
            except Refusal as refusal:
                if not refusal.passing and refusal.code != ERROR_CODE_INTERNAL:
                    raise
                cause = refusal.message
            except (aiohttp.ClientError, OSError, TimeoutError):
                cause = f"{options.url} does not answer."
            tell(f"{cause} Trying again.")
            if machine.greetings > greetings:
                delay_s = FIRST_DELAY_S
                machine.stop_all_unless_greeted(linger_s)
            await asyncio.sleep(delay_s * random.uniform(0.5, 1))
            delay_s = min(2 * delay_s, LAST_DELAY_S)


async def expire_caches(backend: LocalBackend) -> None:
    while True:
        with suppress(Refusal):
            await backend.expire_caches()
        await asyncio.sleep(EXPIRE_EVERY_S)


def check_folders(options: Options) -> None:
    source = options.path and repository.usable_repository(options.path, options.home)
    target = options.mirror and repository.usable_folder(options.mirror, options.home)
    if source and target:
        mirror.require_apart(source, target)


async def main(options: Options, tell: Teller) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    options.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (options.folder / "lock").open("a") as lock, tempfile.TemporaryDirectory(prefix="tw-") as scratch:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(ERROR_CODE_CONFLICT, "This project's runner is already running here.") from None
        backend = choose(options.folder, hashlib.sha256(bytes(options.folder)).hexdigest()[:16])
        machine = Machine(options, backend, tell)
        socket_path = str(Path(scratch, "runner"))
        settings = tunnel.settings(socket_path)
        async with serving(settings, settings.broker_address, machine):
            expiring = asyncio.create_task(expire_caches(backend))
            try:
                for check in await backend.checks():
                    if not check.ok:
                        tell(f"The {check.name}: {check.detail}")
                await stay_connected(options, machine, socket_path, tell)
            finally:
                expiring.cancel()
                await backend.close()


if __name__ == "__main__":
    teller = Teller()
    try:
        check_folders(Options())
        if sys.argv[1:] != ["check"]:
            asyncio.run(main(Options(), teller))
    except asyncio.CancelledError:
        teller("Stopped.")
    except Refusal as refused:
        teller(refused.message)
        sys.exit(1)

"""One running bubblewrap: a set of namespaces with `init.py` as process 1."""

import asyncio
import fcntl
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

import psutil

from tallyworks.broker.backend import Job, Unresponsive
from tallyworks.broker.bubblewrap import command
from tallyworks.broker.environment import METADATA_NETWORKS, own_networks
from tallyworks.v1 import broker_pb2 as pb

START_TIMEOUT_S = 20
NS_GET_USERNS = 0xB701
DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]
# slirp4netns passes loopback on to the host's when a socket is bound to tap0, whatever its options say.
FORBIDDEN_NETWORKS = ("127.0.0.0/8", *METADATA_NETWORKS)


class CannotStart(Exception):
    """Holds what the program that failed said."""


class Instance:
    def __init__(self) -> None:
        self._control, self._their_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.setblocking(False)
        self._programs: list[subprocess.Popen[bytes]] = []
        self._init: psutil.Process | None = None
        self._files = ExitStack()

    @property
    def pid(self) -> int:
        assert self._init
        return self._init.pid

    @property
    def alive(self) -> bool:
        return self._init is not None and all(program.poll() is None for program in self._programs)

    async def start(self, bwrap: str, arguments: Sequence[str], environment: dict[str, str]) -> None:
        reader, writer = os.pipe()
        with FileIO(reader) as info:
            with FileIO(writer, "w"), self._their_control:
                line = [bwrap, "--info-fd", str(writer), *arguments]
                self._spawn(line, stdin=self._their_control, pass_fds=[writer], env=environment)
            await self._await_word(self._control)
            self._init = psutil.Process(json.loads(info.read(65536))["child-pid"])
        if os.geteuid() == 0:
            await self._guard("mnt", "devices", DEVICES)

    async def connect(self, slirp4netns: str) -> None:
        """Gives it egress, to anywhere but this machine and the addresses that only this machine may ask."""
        await self._guard("net", "routes", sorted({*FORBIDDEN_NETWORKS, *own_networks()}))
        # slirp4netns reports on this socket, and exits when our end closes, however the broker ends.
        ours, theirs = socket.socketpair()
        self._files.enter_context(ours).setblocking(False)
        with theirs, self._namespace("net") as (owner, network):
            line = [
                *(slirp4netns, "--configure", "--mtu=65520", "--disable-host-loopback"),
                *(f"--ready-fd={theirs.fileno()}", "--exit-fd=0", f"--userns-path=/proc/self/fd/{owner}"),
                *("--netns-type=path", f"/proc/self/fd/{network}", "tap0"),
            ]
            self._spawn(line, stdin=theirs, pass_fds=[theirs.fileno(), owner, network], env={})
        await self._await_word(ours)

    async def run(self, job: Job) -> pb.ExecResult:
        try:
            return await command.run(self._control, job)
        except Unresponsive:
            await self.stop()
            return pb.ExecResult(ending=pb.ENDING_TIMED_OUT, exit_code=137)

    async def stop(self) -> None:
        """Returns when every process inside is gone: the kernel ends process 1 last, and bubblewrap waits."""
        init, self._init = self._init, None
        self._control.close()
        self._their_control.close()
        self._files.close()
        if init:
            with suppress(psutil.NoSuchProcess):
                init.kill()
        for program in self._programs[1:] if init else self._programs:
            program.kill()
        for program in self._programs:
            await asyncio.to_thread(program.wait)

    def _spawn(self, line: list[str], **options: Any) -> None:
        # Always from the event loop's thread: bubblewrap dies with the thread that started it.
        try:
            program = subprocess.Popen(
                line,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                start_new_session=True,
                **options,
            )
        except OSError as error:
            raise CannotStart(f"{line[0]}: {error.strerror}") from error
        self._programs.append(program)

    async def _await_word(self, channel: socket.socket) -> None:
        """Waits for the newest program to say that it is ready."""
        errors = self._programs[-1].stderr
        assert errors
        os.set_blocking(errors.fileno(), False)
        self._files.enter_context(errors)
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                if await asyncio.get_running_loop().sock_recv(channel, 16):
                    return
        except TimeoutError:
            raise CannotStart(f"no answer within {START_TIMEOUT_S} s") from None
        raise CannotStart(" ".join((errors.read() or b"it exited").decode(errors="replace").split())[-400:])

    @contextmanager
    def _namespace(self, kind: str) -> Iterator[tuple[int, int]]:
        """Descriptors of a namespace's owner and of itself. The owner is not the user namespace of init."""
        with (
            FileIO(f"/proc/{self.pid}/ns/{kind}") as namespace,
            FileIO(fcntl.ioctl(namespace, NS_GET_USERNS)) as owner,
        ):
            yield owner.fileno(), namespace.fileno()

    async def _guard(self, kind: str, part: str, values: Sequence[str]) -> None:
        with self._namespace(kind) as descriptors:
            script = Path(__file__).with_name("guard.py")
            line = [sys.executable, "-I", "-S", str(script), *map(str, descriptors), part, *values]
            done = await asyncio.to_thread(subprocess.run, line, pass_fds=descriptors, capture_output=True)
        if done.returncode:
            raise CannotStart(f"guarding its {part}: {done.stderr.decode(errors='replace').strip()}")

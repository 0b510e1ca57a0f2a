"""Real sandboxes for tests."""

import asyncio
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

import psutil
from pydantic import SecretStr

from tallyworks.cli.local import programs
from tallyworks.cli.local.environment import SANDBOX_PROGRAMS
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.common_pb2 import Empty


@cache
def provide_programs():
    """Fetches bubblewrap and slirp4netns if need be. Call it before starting a broker."""
    os.environ.update({name: str(programs.obtain(program)) for name, program in SANDBOX_PROGRAMS.items()})


class BrokerProcess:
    """The broker as a process of its own, so that a test can kill it. Calls wait for it to be up."""

    def __init__(self, settings, **variables):
        provide_programs()
        self.variables = variables | {
            f"TALLYWORKS_{name.upper()}": value.get_secret_value()
            if isinstance(value, SecretStr)
            else str(value)
            for name, value in settings.model_dump(exclude_defaults=True).items()
        }

    def start(self):
        command = [sys.executable, "-m", "tallyworks.broker"]
        self.process = subprocess.Popen(command, env=os.environ | self.variables)

    async def end(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        await asyncio.to_thread(self.process.wait)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    async def __aenter__(self):
        self.start()
        return self

    async def __aexit__(self, *_):
        await self.end()


@dataclass
class Box:
    """One sandbox, as a caller of the broker sees it."""

    broker: object
    scope: object
    ref: pb.SandboxRef
    # Keeps apart the exec ids of tests that share a sandbox.
    id_prefix: str = ""

    async def start(self):
        return await self.broker.StartSandbox(pb.StartSandboxRequest(scope=self.scope, sandbox=self.ref))

    async def stop(self):
        return await self.broker.StopSandbox(pb.StopSandboxRequest(sandbox=self.ref))

    async def remove(self):
        await self.broker.RemoveSandbox(pb.RemoveSandboxRequest(sandbox=self.ref))

    async def states(self):
        """Recorded and observed, or None if it is not listed."""
        listed = await self.broker.InspectSandboxes(
            pb.InspectSandboxesRequest(project_id=self.ref.project_id)
        )
        return next(
            ((one.recorded, one.observed) for one in listed.sandboxes if one.name == self.ref.name), None
        )

    def _start(self, script, *arguments, **options):
        what = (
            {"setup": Empty()}
            if script is None
            else {"command": pb.Command(script=script, arguments=arguments)}
        )
        options = {"exec_id": new_id(), "timeout_s": 60, "keep_bytes": 32768} | options
        options["exec_id"] = self.id_prefix + options["exec_id"]
        return pb.ExecStart(sandbox=self.ref, **what, **options)

    def call(self, script, *arguments, stdin=None, **options):
        """The stream of answers. No script means the setup command; `stdin` is an async iterable of bytes."""
        start = self._start(script, *arguments, has_input=stdin is not None, **options)

        async def frames():
            yield pb.ExecRequest(start=start)
            if stdin is not None:
                async for chunk in stdin:
                    yield pb.ExecRequest(input=chunk)

        return self.broker.Exec(frames())

    async def run(self, script, *arguments, stdin=None, **options):
        if stdin is None:
            return await self.broker.Run(self._start(script, *arguments, **options), timeout=None)
        return [frame async for frame in self.call(script, *arguments, stdin=stdin, **options)][-1].result

    async def say(self, script, *arguments, **options):
        """The output of a command that must succeed."""
        result = await self.run(script, *arguments, **options)
        assert (result.ending, result.exit_code) == (pb.ENDING_EXITED, 0), result
        return result.head.decode().strip()

    async def until(self, condition):
        await self.say(f"until {condition}; do sleep 0.02; done", timeout_s=20)

    def terminal(self, **size):
        start = pb.ExecStart(sandbox=self.ref, exec_id=new_id(), has_input=True, timeout_s=60)
        start.terminal.CopyFrom(pb.Window(**size))
        return Terminal(self.broker, start)


class Terminal:
    def __init__(self, broker, start):
        self._frames = asyncio.Queue()
        self._frames.put_nowait(pb.ExecRequest(start=start))
        self.stream = broker.Exec(self._sent())

    async def _sent(self):
        while frame := await self._frames.get():
            yield frame

    async def type(self, keys, until=""):
        self._frames.put_nowait(pb.ExecRequest(input=keys.encode()))
        screen = b""
        while until.encode() not in screen:
            screen += (await anext(self.stream)).output

    async def resize(self, **size):
        self._frames.put_nowait(pb.ExecRequest(resize=pb.Window(**size)))

    async def result(self):
        async for frame in self.stream:
            if frame.HasField("result"):
                self._frames.put_nowait(None)
                return frame.result.ending, frame.result.exit_code
        return None

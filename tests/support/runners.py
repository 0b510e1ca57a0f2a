"""Real runner processes, and a line to the gateway that a test can cut."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

from yarl import URL

from support.installation import COMMAND
from support.metering import eventually
from support.sandboxes import provide_programs

RUNNER = """query($id: ID!) { location(projectId: $id) { runner {
    connected machine path mirror lastRound { state files reason }
} } }"""


def signed_in(home, url, token):
    """The variables under which the command uses that installation."""
    home.mkdir(mode=0o700, exist_ok=True)
    (home / "login.json").write_text(json.dumps({"url": url, "token": token}))
    return os.environ | {"TALLYWORKS_HOME": str(home)}


class RunnerProcess:
    """`tallyworks runner`, with `caller` signed in."""

    def __init__(self, caller, url, project_id, home, *arguments, **variables):
        provide_programs()
        self.caller = caller
        self.project_id = project_id
        self.home = home
        self._variables = signed_in(home, url, caller.token) | variables
        self._command = [COMMAND, "runner", *map(str, arguments)]

    def start(self):
        with (self.home / "said").open("ab") as said:
            self.process = subprocess.Popen(self._command, env=self._variables, stderr=said, cwd="/")

    @property
    def said(self):
        return (self.home / "said").read_text()

    async def facts(self):
        return (await self.caller.ask(RUNNER, id=self.project_id))["runner"]

    async def until(self, *, connected):
        async def so():
            await asyncio.sleep(0.1)
            assert not connected or self.process.poll() is None, self.said
            return (await self.facts())["connected"] == connected

        await eventually(so, 90)

    async def ended(self):
        return await asyncio.to_thread(self.process.wait, 60)

    async def end(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        await self.ended()

    async def __aenter__(self):
        self.start()
        try:
            await self.until(connected=True)
        except BaseException:
            await self.end()
            raise
        return self

    async def __aexit__(self, *_):
        await self.end()
        print(self.said, file=sys.stderr)


class Line:
    """Passes connections on to the gateway while it is up, and keeps what it carried to the runner."""

    def __init__(self, gateway_url):
        self.up = True
        self.carried = bytearray()
        self._gateway = URL(gateway_url)
        self._writers = []

    def cut(self):
        self.up = False
        while self._writers:
            self._writers.pop().transport.abort()

    async def accept(self, near_reader, near_writer):
        async def carry(reader, writer, kept):
            with suppress(ConnectionError):
                while self.up and (data := await reader.read(65536)):
                    kept += data
                    writer.write(data)
                    await writer.drain()
            writer.close()

        far_reader, far_writer = await asyncio.open_connection(self._gateway.host, self._gateway.port)
        self._writers += [near_writer, far_writer]
        await asyncio.gather(
            carry(near_reader, far_writer, bytearray()), carry(far_reader, near_writer, self.carried)
        )


@asynccontextmanager
async def line_to(gateway_url):
    line = Line(gateway_url)
    server = await asyncio.start_server(line.accept, "127.0.0.1", 0)
    line.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield line
    finally:
        line.cut()
        server.close()

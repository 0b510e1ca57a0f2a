"""Plays the same commands to several agents, one step of one agent at a time."""

import asyncio
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, STDOUT

from contenders import MODEL, Contender, Launch

from support.repositories import Repository
from tallyworks.scripted import Charge, Model, Reply, Request, ScriptedProvider, call

SONNET = Model(input="3", output="15", cache_read="0.30", cache_write="3.75", max_output=64_000)
# An agent may go on working while its model thinks, and that must not slow the next one's step.
PAUSE_S = 0.1


@dataclass(frozen=True)
class Play:
    commands: Sequence[str]
    files: Mapping[str, str]
    model: Model = SONNET
    output_tokens: int = 0
    limit_usd: str = "100"


@dataclass(frozen=True)
class Step:
    """A request of the agent's, and what it was charged."""

    size_bytes: int
    received_at: float
    last_result: str
    charge: Charge


class Player:
    """One agent and its provider. It has the turn from an answer until its next request."""

    def __init__(self, contender: Contender, play: Play, turn: asyncio.Lock) -> None:
        self._contender = contender
        self._play = play
        self._turn = turn
        self._has_turn = False
        self._requests: dict[int, tuple[int, float, str]] = {}
        self.waiting = asyncio.Event()
        self.provider = ScriptedProvider(self._answer, {MODEL: play.model}, keep_requests=False)

    async def _answer(self, request: Request) -> Reply:
        if not request.tools:
            return Reply("A summary, which OpenHands asks for to shorten its history.")
        step, commands = len(self._requests), self._play.commands
        self._requests[len(self.provider.bill)] = request.size, request.received_at, request.last_result
        self.waiting.set()
        self._pass_turn()
        await self._turn.acquire()
        self._has_turn = True
        await asyncio.sleep(PAUSE_S)
        if step >= len(commands):
            return self._contender.last_answer
        reply = call(self._contender.terminal, command=commands[step])
        return replace(reply, output_tokens=self._play.output_tokens)

    def _pass_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._turn.release()

    def _prepare(self, repository: Path) -> Launch:
        Repository.make(repository, self._play.files)
        return self._contender.prepare(self.provider, repository, self._play.limit_usd)

    async def run(self, folder: Path) -> list[Step]:
        repository, log = folder / "shop", folder / "output.txt"
        command, environment = await asyncio.to_thread(self._prepare, repository)
        with log.open("w") as output:
            process = await asyncio.create_subprocess_exec(
                *command, env=environment, cwd=repository, stdin=DEVNULL, stdout=output, stderr=STDOUT
            )
        try:
            await process.wait()
        finally:
            if process.returncode is None:
                process.terminate()
                await process.wait()
        self._pass_turn()
        bill = self.provider.bill
        finished = len(self._requests) == len(self._play.commands) + 1
        near_limit = self.provider.total_micros > 0.9e6 * float(self._play.limit_usd)
        if not (finished or near_limit):
            raise RuntimeError(f"{self._contender.name} stopped early:\n{log.read_text()[-3000:]}")
        return [Step(*request, bill[index]) for index, request in self._requests.items()]


async def perform(play: Play, contenders: Sequence[Contender]) -> list[list[Step]]:
    """Each contender's steps. Nobody gets an answer until all have started."""
    turn = asyncio.Lock()
    players = [Player(contender, play, turn) for contender in contenders]
    runs = []
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks, turn:
        for player in players:
            await stack.enter_async_context(player.provider)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-"))
            runs.append(tasks.create_task(player.run(Path(folder))))
        for player in players:
            await player.waiting.wait()
    return [run.result() for run in runs]

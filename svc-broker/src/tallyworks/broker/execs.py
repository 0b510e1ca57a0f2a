"""Runs each command at most once, whatever becomes of its caller."""

import asyncio
from collections.abc import AsyncIterator
from weakref import WeakSet, WeakValueDictionary

from tallyworks.broker import journal
from tallyworks.broker.sandboxes import Sandboxes, id_of
from tallyworks.broker.streams import UNREAD_INPUT_GRACE_S, Conduit
from tallyworks.core.database import is_outage
from tallyworks.core.errors import Refusal
from tallyworks.core.runtime import Runtime
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID

RETRY_S = 0.25

Answer = asyncio.Task[pb.ExecResult | Exception]


class Call:
    """One caller's side of a command."""

    def __init__(self, start: pb.ExecStart) -> None:
        self.start = start
        self.key = (id_of(start.sandbox), start.exec_id)
        self.input: Conduit[bytes | pb.Window] = Conduit()
        self.output: Conduit[bytes] = Conduit()
        self.heard = asyncio.Event()
        if any("\0" in text for text in (start.command.script, *start.command.arguments)):
            raise Refusal(ERROR_CODE_INVALID, "A command cannot hold a NUL character. Remove it.")

    async def receive(self, frames: AsyncIterator[pb.ExecRequest]) -> None:
        try:
            async for frame in frames:
                await self.input.write(frame.resize if frame.HasField("resize") else frame.input)
            if self.start.HasField("terminal"):
                return self.input.cut()
            # gRPC shows a vanished caller as an ordinary end of input. Only a write tells the two apart.
            await self.output.write(b"")
            await self.heard.wait()
            await self.input.write(None)
        except Exception:
            self.input.cut()


async def _result(answer: Answer) -> pb.ExecResult:
    """The command goes on if its caller leaves."""
    if isinstance(result := await asyncio.shield(answer), Exception):
        raise result
    return result


class Execs:
    def __init__(self, runtime: Runtime, sandboxes: Sandboxes) -> None:
        self._runtime = runtime
        self._sandboxes = sandboxes
        self._turns: WeakValueDictionary[journal.Key, asyncio.Lock] = WeakValueDictionary()
        self._answers: WeakSet[Answer] = WeakSet()

    async def drain(self) -> None:
        """Waits for commands whose callers have left, and will ask another replica for the result."""
        if self._answers:
            await asyncio.wait(self._answers, timeout=self._runtime.settings.drain_s)

    async def run(self, start: pb.ExecStart) -> pb.ExecResult:
        call = Call(start)
        call.input.cut()
        call.output.abandon()
        return await _result(self._begin(call))

    async def serve(self, frames: AsyncIterator[pb.ExecRequest]) -> AsyncIterator[pb.ExecResponse]:
        first = await anext(frames, pb.ExecRequest())
        if not first.HasField("start"):
            raise Refusal(ERROR_CODE_INVALID, "The first frame of an exec must start it.")
        call = Call(first.start)
        answer = self._begin(call)
        receiving = self._runtime.spawn(call.receive(frames)) if call.start.has_input else None
        try:
            async for chunk in call.output:
                yield pb.ExecResponse(output=chunk)
                if not chunk:
                    call.heard.set()
            yield pb.ExecResponse(result=await _result(answer))
            if receiving:
                call.output.abandon()
                call.heard.set()
                await asyncio.wait([receiving], timeout=UNREAD_INPUT_GRACE_S)
        finally:
            call.output.abandon()
            if receiving and not call.heard.is_set():
                receiving.cancel()
                call.input.cut()

    def _begin(self, call: Call) -> Answer:
        answer = self._runtime.spawn(self._answer(call))
        self._answers.add(answer)
        return answer

    async def _answer(self, call: Call) -> pb.ExecResult | Exception:
        """A failure is returned, since there may be nobody left to raise it to."""
        outcome: pb.ExecResult | Exception
        try:
            # A repeat waits here for the first, and then finds it in the journal.
            async with self._turns.setdefault(call.key, asyncio.Lock()):
                outcome = await self._once(call)
        except Exception as error:
            outcome = error
        call.input.cut()
        await call.output.write(None)
        return outcome

    async def _once(self, call: Call) -> pb.ExecResult:
        db, sandbox_id = self._runtime.db, call.key[0]
        backend = await self._sandboxes.resume(sandbox_id)
        if not backend:
            return await journal.recall(db, call.key) or pb.ExecResult(ending=pb.ENDING_SANDBOX_MISSING)
        order = pb.Order(sandbox_id=sandbox_id, start=call.start)
        if call.start.HasField("setup"):
            order.start.command.script = await self._sandboxes.setup_command(sandbox_id)
            order.setup = bool(order.start.command.script.strip())
        claimed = asyncio.create_task(journal.claim(db, call.key))
        result = pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        # A setup needs namespaces of its own, which are too much to prepare for a repeat.
        if not order.setup or await claimed:
            result = await backend.execute(order, call.input, call.output.write, claimed)
        if not await claimed:
            result = await journal.recall(db, call.key) or result
            if result.ending != pb.ENDING_UNKNOWN or not call.start.keep_bytes:
                return result
            if (recalled := await backend.recall(order)).ending == pb.ENDING_UNKNOWN:
                # The replica that ran it may have stored its result meanwhile.
                return await journal.recall(db, call.key) or result
            result = recalled
        if call.start.keep_bytes:
            await self._store(call.key, result)
        return result

    async def _store(self, key: journal.Key, result: pb.ExecResult) -> None:
        """Outlasts an outage, in which the caller could not record the result either and would ask again."""
        while True:
            try:
                return await journal.store(self._runtime.db, key, result)
            except Exception as error:
                if not is_outage(error):
                    raise
            await asyncio.sleep(RETRY_S)

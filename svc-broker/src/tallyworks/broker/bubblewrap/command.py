"""The broker's side of one command: its pipes, its timeout and its exit code."""

import asyncio
import os
import pty
import socket
import termios
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import ExitStack, suppress
from io import FileIO

from tallyworks.broker.backend import KILL_GRACE_S, Job, Unresponsive, preamble
from tallyworks.broker.streams import InputLost, Sink
from tallyworks.v1 import broker_pb2 as pb

# No pipe holds more, so one read takes all that is in it.
MAX_PIPE_BYTES = 1024 * 1024


async def run(control: socket.socket, job: Job) -> pb.ExecResult:
    with ExitStack() as ours, ExitStack() as theirs:
        channel, their_channel = socket.socketpair()
        ours.enter_context(channel).setblocking(False)
        theirs.enter_context(their_channel)
        their_script, script = _pipe(theirs, ours)
        feed: FileIO | None
        outputs: tuple[FileIO, ...]
        their_outputs: tuple[FileIO, ...]
        sinks = [job.output, job.errors] if job.errors and not job.window else [job.output]
        if job.window:
            their_input, feed, screen = _terminal(theirs, ours, job.window)
            outputs, their_outputs = (screen,), (their_input,)
        else:
            their_input, feed = (
                _pipe(theirs, ours) if job.input else (theirs.enter_context(FileIO(os.devnull)), None)
            )
            outputs, their_outputs = zip(*(_pipe(ours, theirs) for _ in sinks), strict=True)
        given: list[FileIO | socket.socket]
        given = [their_channel, their_input, their_outputs[0], their_outputs[-1], their_script, *outputs]
        if not await _hand_over(control, [each.fileno() for each in given]):
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        theirs.close()
        if job.claimed and not await job.claimed:
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)

        async with asyncio.TaskGroup() as tasks:
            exited = tasks.create_task(_exit_code(channel))
            lost: asyncio.Future[bytes] = asyncio.Future()
            for output, sink in zip(outputs, sinks, strict=True):
                tasks.create_task(_pump(output, sink, exited))
            feeding = [tasks.create_task(_feed(script, _preamble(job.command), lost))]
            if feed and job.input:
                feeding.append(tasks.create_task(_feed(feed, job.input, lost)))
            await asyncio.wait([exited, lost], timeout=job.timeout_s, return_when=asyncio.FIRST_COMPLETED)
            in_time = exited.done()
            for task in feeding:
                task.cancel()
            if not in_time:
                with suppress(ConnectionError):
                    channel.send(b"k")
                await asyncio.wait([exited], timeout=KILL_GRACE_S)
                exited.cancel()

    if exited.cancelled():
        raise Unresponsive
    code = exited.result()
    if (lost.done() and not in_time) or not code:
        return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
    return pb.ExecResult(ending=pb.ENDING_EXITED if in_time else pb.ENDING_TIMED_OUT, exit_code=code[0])


async def _preamble(command: pb.Command) -> AsyncIterator[bytes]:
    yield preamble(command)


def _terminal(theirs: ExitStack, ours: ExitStack, window: pb.Window) -> tuple[FileIO, FileIO, FileIO]:
    """The shell's side, the keyboard and the screen."""
    outside, inside = pty.openpty()
    termios.tcsetwinsize(outside, (window.rows, window.columns))
    keyboard, screen = FileIO(os.dup(outside), "w"), FileIO(outside)
    return theirs.enter_context(FileIO(inside)), ours.enter_context(keyboard), ours.enter_context(screen)


def _pipe(reader_owner: ExitStack, writer_owner: ExitStack) -> tuple[FileIO, FileIO]:
    reader, writer = os.pipe()
    return reader_owner.enter_context(FileIO(reader)), writer_owner.enter_context(FileIO(writer, "w"))


async def _hand_over(control: socket.socket, descriptors: list[int]) -> bool:
    """False if the sandbox has ended."""
    try:
        async with asyncio.timeout(KILL_GRACE_S):
            while True:
                with suppress(BlockingIOError):
                    return bool(socket.send_fds(control, [b"c"], descriptors))
                await asyncio.sleep(0.01)
    except TimeoutError:
        raise Unresponsive from None
    except OSError:
        return False


async def _exit_code(channel: socket.socket) -> bytes:
    """Empty if the sandbox ended first."""
    await _ready(channel.fileno())
    with suppress(ConnectionError):
        return channel.recv(1)
    return b""


async def _pump(pipe: FileIO, sink: Sink, exited: asyncio.Future[bytes]) -> None:
    """Ends with what the pipe holds when the command exits, since a background job may keep it open."""
    os.set_blocking(pipe.fileno(), False)
    while True:
        await _ready(pipe.fileno(), unless=exited)
        last = exited.done()
        try:
            chunk = pipe.read(MAX_PIPE_BYTES)
        except OSError:  # how a terminal shows its end
            return
        if chunk:
            await sink(chunk)
        if last or chunk == b"":
            return


async def _feed(pipe: FileIO, chunks: AsyncIterable[bytes | pb.Window], lost: asyncio.Future[bytes]) -> None:
    os.set_blocking(pipe.fileno(), False)
    try:
        async for chunk in chunks:
            if isinstance(chunk, pb.Window):
                termios.tcsetwinsize(pipe, (chunk.rows, chunk.columns))
                continue
            rest = memoryview(chunk)
            while rest := rest[pipe.write(rest) or 0 :]:
                await _ready(pipe.fileno(), writing=True)
    except InputLost:
        lost.set_result(b"")
    except OSError:
        pass
    else:
        pipe.close()


async def _ready(
    descriptor: int, *, writing: bool = False, unless: asyncio.Future[bytes] | None = None
) -> None:
    loop = asyncio.get_running_loop()
    add, remove = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
    ready = asyncio.Event()

    def wake(_: object) -> None:
        ready.set()

    add(descriptor, ready.set)
    if unless:
        unless.add_done_callback(wake)
    try:
        await ready.wait()
    finally:
        remove(descriptor)
        if unless:
            unless.remove_done_callback(wake)

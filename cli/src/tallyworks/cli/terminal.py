"""Joins this terminal to one in a project's sandbox."""

import json
import os
import shutil
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from tallyworks.cli.client import Client
from tallyworks.cli.output import Problem

KEYBOARD = 0
END_OF_INPUT = b"\nexit\n"


@contextmanager
def _raw() -> Iterator[None]:
    if not os.isatty(KEYBOARD):
        yield
        return
    before = termios.tcgetattr(KEYBOARD)
    tty.setraw(KEYBOARD, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(KEYBOARD, termios.TCSADRAIN, before)


def _type(socket: ClientConnection) -> None:
    with suppress(ConnectionClosed, OSError):
        while keys := os.read(KEYBOARD, 65536):
            socket.send(keys)
        socket.send(END_OF_INPUT)


def _resize(socket: ClientConnection) -> None:
    columns, rows = shutil.get_terminal_size()
    with suppress(ConnectionClosed):
        socket.send(json.dumps({"columns": columns, "rows": rows}))


def attach(client: Client, project_id: str) -> int:
    """Returns the shell's exit code."""
    columns, rows = shutil.get_terminal_size()
    url = (
        f"ws{client.url.rstrip('/').removeprefix('http')}/terminal/{project_id}?columns={columns}&rows={rows}"
    )
    headers = {"Authorization": f"Bearer {client.token}"}
    try:
        with connect(url, additional_headers=headers, max_size=None, proxy=None) as socket, _raw():
            signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=_resize, args=[socket]).start())
            threading.Thread(target=_type, args=[socket], daemon=True).start()
            while isinstance(message := socket.recv(), bytes):
                sys.stdout.buffer.write(message)
                sys.stdout.buffer.flush()
    except (WebSocketException, OSError) as error:
        raise Problem(f"The connection to {client.url} was lost ({error}).") from error
    last = json.loads(message)
    if "error" in last:
        raise Problem(last["error"]["message"], last["error"]["code"])
    return int(last["exitCode"])

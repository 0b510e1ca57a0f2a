"""Starts the services as copies of the supervisor, so that what they all import is loaded and stored once."""

import gc
import multiprocessing
import os
import runpy
import signal
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import IO, Any

# macOS's system libraries may crash in a copy.
IS_POSSIBLE = sys.platform == "linux"
# It starts no thread and opens no file, neither of which a copy could share.
SHARED = "tallyworks.core.runtime"


class Fork:
    """What `python -m MODULE` would be as a `Popen` in a session of its own."""

    def __init__(self, module: str, environment: Mapping[str, str], log: IO[Any], lock_fd: int) -> None:
        # A collection writes to every object that it visits, which would end the sharing of its page.
        gc.disable()
        import_module(SHARED)
        gc.freeze()
        gc.enable()
        arguments = (module, environment, log.fileno(), lock_fd)
        self._process = multiprocessing.get_context("fork").Process(target=_become, args=arguments)
        self._process.start()
        assert self._process.pid
        self.pid = self._process.pid

    def poll(self) -> int | None:
        return self._process.exitcode


def _become(module: str, environment: Mapping[str, str], log_fd: int, lock_fd: int) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    os.setsid()
    os.close(lock_fd)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log_fd, stream.fileno())
    os.environ.update(environment)
    # Its command line stays the supervisor's. This is the name that `top` and `ps -e` show.
    Path("/proc/self/comm").write_text(module.replace("tallyworks.", "tw-"))
    runpy.run_module(module, run_name="__main__")

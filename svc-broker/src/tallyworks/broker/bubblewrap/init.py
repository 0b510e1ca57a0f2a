"""Process 1 of a sandbox: starts its commands, reaps, and kills a command's tree when asked.

It runs inside, on the standard library alone, and the broker trusts nothing that it says. Each message on the
control socket (its standard input) carries one command's descriptors. The first is that command's channel: a
byte on it asks for the kill, and the exit code goes back on it.
"""

# pathlib is slow to import, and every start of a sandbox would pay for it.
# ruff: noqa: PTH123, PTH208

import ctypes
import os
import resource
import selectors
import signal
import socket
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
TIOCSCTTY = 0x540E
KEYCTL = {"x86_64": 250, "aarch64": 219}
KEYCTL_JOIN_SESSION_KEYRING = 1
MAX_OPEN_FILES = 65536
CANNOT_RUN = 126

# The script and its arguments come on descriptor 3, because the kernel limits an argument to 128 KiB.
# `exit` keeps bash from replacing itself with the last program: it has orphans to reap.
SHELL = ["bash", "-c", '. /dev/fd/3; exec 3<&-; eval "$__script"; exit', "bash"]

libc = ctypes.CDLL(None)


def descendants(root: int) -> set[int]:
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            children[int(stat.read().rpartition(b")")[2].split()[1])].append(int(name))
    tree = [root]
    for pid in tree:
        tree += children.pop(pid, [])
    return set(tree)


def send(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_tree(root: int) -> None:
    """Freezes it first, so that nothing forks its way out."""
    frozen: set[int] = set()
    found = {root}
    while found:
        send(found, signal.SIGSTOP)
        frozen |= found
        found = descendants(root) - frozen
    send(frozen, signal.SIGKILL)


def become_shell(descriptors: list[int]) -> None:
    try:
        os.setsid()
        # Orphans stay below the shell while it lives, so its tree includes those that called setsid.
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        for target, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target)
        if os.isatty(0):
            libc.ioctl(0, TIOCSCTTY, 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv("/bin/bash", SHELL)
    except OSError as error:
        os.write(2, f"bash cannot start: {error.strerror}\n".encode())
    finally:
        os._exit(CANNOT_RUN)


class Init:
    def __init__(self) -> None:
        self.control = socket.socket(fileno=0)
        self.selector = selectors.DefaultSelector()
        self.channels: dict[int, int] = {}

    def serve(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector.register(woken, selectors.EVENT_READ, self.child_ended)
        self.selector.register(self.control, selectors.EVENT_READ, self.start)
        self.control.send(b"ready")
        while True:
            for key, _ in self.selector.select():
                key.data(key.fd)

    def start(self, _: int) -> None:
        message, descriptors, *_rest = socket.recv_fds(self.control, 1, 8)
        if not message:
            raise SystemExit
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        channel, given, outputs = descriptors[0], descriptors[1:5], descriptors[5:]
        pid = self.fork(errors=given[2])
        if pid == 0:
            become_shell(given)
        for descriptor in given:
            os.close(descriptor)
        self.channels[pid] = channel
        self.selector.register(channel, selectors.EVENT_READ, partial(self.asked, pid, outputs))

    def fork(self, errors: int) -> int:
        try:
            return os.fork()
        except BlockingIOError:
            # Otherwise no command could ever run again, not even one that would make room.
            os.write(errors, b"[The sandbox was at its process limit, so all its processes were killed.]\n")
            send({-1}, signal.SIGKILL)
            while len(descendants(1)) > 1:
                time.sleep(0.01)
                self.reap()
            return os.fork()

    def asked(self, pid: int, outputs: list[int], channel: int) -> None:
        if self.channels.get(pid) == channel:
            kill_tree(pid)
        if not self.discard(channel):
            if self.channels.get(pid) == channel:
                del self.channels[pid]
            # The broker reads no more. Background jobs must neither block on their output nor die of it.
            for output in outputs:
                self.selector.register(output, selectors.EVENT_READ, self.discard)

    def discard(self, descriptor: int) -> bool:
        """Reads what is there. False at the end, where it closes the descriptor."""
        with suppress(OSError):
            try:
                if os.read(descriptor, 65536):
                    return True
            except BlockingIOError:
                return True
        self.selector.unregister(descriptor)
        os.close(descriptor)
        return False

    def child_ended(self, woken: int) -> None:
        self.discard(woken)
        self.reap()

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if channel := self.channels.pop(ended[0], None):
                    code = os.waitstatus_to_exitcode(ended[1])
                    with suppress(ConnectionError):
                        os.write(channel, bytes([code if code >= 0 else 128 - code]))


def main() -> None:
    # Commands can then neither trace this process nor open its descriptors. Nor can they signal it: the
    # kernel drops every signal from inside for which process 1 has no handler.
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    # No namespace hides the keys of the user's login session.
    if keyctl := KEYCTL.get(os.uname().machine):
        libc.syscall(keyctl, KEYCTL_JOIN_SESSION_KEYRING, None)
    open_files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], MAX_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.umask(0o022)
    Init().serve()


if __name__ == "__main__":
    main()

"""A Podman service of the test's own, with one tiny image made of this machine's programs.

It has its own network, mounts and processes, so it changes nothing on the machine and leaves nothing behind.
"""

import ctypes
import os
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import pytest

IMAGE = "localhost/tallyworks-test"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PROGRAMS = """
    bash sh git awk cat chmod chown comm cp cut dd dirname env find grep head id ln ls mkdir mv nproc perl rm
    sed seq setsid sleep sort stat stty tail touch tr true wc yes iptables-restore iptables-save
    ip6tables-restore base64 realpath
"""
CLONE_NEWNET = 0x40000000
ISOLATED = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
CONFIGURATION = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""
PROBE = """
printf '%s\\n' '*filter' '-A INPUT -p tcp -m conntrack --ctstate NEW -j REJECT' COMMIT | iptables-restore
[ ! -e /proc/net/if_inet6 ] || printf '%s\\n' '*filter' ':OUTPUT DROP' COMMIT | ip6tables-restore
"""
SERVE = f"""
set -e
for folder in /run /dev/shm /var/lib; do mount -t tmpfs tmpfs $folder; done
ip link set lo up
podman="podman --root $1/root --runroot /run/containers --network-config-dir $1/networks"
$podman import --quiet --change ENV=PATH={PATH} $1/image.tar {IMAGE}
# A machine may have Podman, and no cgroups, bridges or firewall for it. That is no fault of the broker's.
timeout --signal KILL 120 $podman run --rm --log-driver none --cap-add NET_ADMIN,NET_RAW \\
    --memory 64m --memory-swap 64m --pids-limit 40 --cpus 1 --cpuset-cpus 0 {IMAGE} sh -ec "$2"
$podman system service --time 0 unix://$1/podman.sock &
wait
"""


@cache
def obstacle():
    """Why Podman cannot run here, or nothing."""
    if missing := [name for name in ("podman", "runc", "ip", *PROGRAMS.split()) if not _which(name)]:
        return f"Podman's tests need {', '.join(missing)}"
    if os.geteuid() or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        return "Podman's tests need root, and namespaces"
    return ""


def _which(name):
    return shutil.which(name, path=PATH)


def _write_image(file):
    programs = {f"usr/bin/{name}": _which(name) for name in PROGRAMS.split()}
    wanted = re.compile(r"lib(xt_(standard|tcp|udp|conntrack)|ipt_REJECT)\.so")
    extensions = [str(path) for path in Path("/usr/lib").glob("*/xtables/*") if wanted.fullmatch(path.name)]
    linked = subprocess.run(["ldd", *programs.values(), *extensions], capture_output=True, text=True).stdout
    locale = map(str, Path("/usr/lib/locale/C.utf8").rglob("*"))
    others = {*re.findall(r"(/\S+) \(0x", linked), *extensions, *locale}
    with tarfile.open(file, "w", dereference=True) as image:
        for name, path in (programs | {path[1:]: path for path in others}).items():
            image.add(path, name, recursive=False)
        link = tarfile.TarInfo("bin")
        link.type, link.linkname = tarfile.SYMTYPE, "usr/bin"
        image.addfile(link)


@dataclass
class Podman:
    folder: Path
    pid: int

    @property
    def address(self):
        return f"unix://{self.folder}/podman.sock"

    @property
    def variables(self):
        return {
            "TALLYWORKS_SANDBOX": "docker",
            "TALLYWORKS_DOCKER_HOST": self.address,
            "TALLYWORKS_DEFAULT_IMAGE": IMAGE,
            "TALLYWORKS_GUARD_IMAGE": IMAGE,
        }

    def in_network(self, function, *arguments, **options):
        """Calls it on the network that is the host's to containers."""

        def call():
            with Path(f"/proc/{self.pid}/ns/net").open() as network:
                assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
            return function(*arguments, **options)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(call).result()


@contextmanager
def serving():
    if obstacle():
        pytest.skip(obstacle())
    with tempfile.TemporaryDirectory(prefix="tallyworks-podman-") as name:
        folder = Path(name)
        _write_image(folder / "image.tar")
        (folder / "containers.conf").write_text(CONFIGURATION)
        variables = {"PATH": PATH, "HOME": name, "CONTAINERS_CONF": f"{name}/containers.conf"}
        command = [*ISOLATED, "bash", "-c", SERVE, "bash", name, PROBE]
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(command, cwd=name, env=variables, stdout=log, stderr=log) as service,
        ):
            try:
                while not _listens(folder / "podman.sock"):
                    if service.poll() is not None:
                        pytest.skip(f"Podman does not run here: {(folder / 'log').read_text()[-300:]}")
                    time.sleep(0.05)
                yield Podman(folder, service.pid)
            finally:
                # The end of a namespace's first process ends all the others.
                with suppress(psutil.NoSuchProcess):
                    for first in psutil.Process(service.pid).children():
                        first.kill()


def _listens(path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0

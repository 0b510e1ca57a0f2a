"""What a sandbox sees of the machine, as bubblewrap's arguments and environment."""

import os
import stat
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tallyworks.broker.bubblewrap import environment, toolchains

USER_ID = "1000"
SHARED_MEMORY_BYTES = 256 * 1024 * 1024
# Under these names, `pkill python` in a sandbox matches nothing of ours.
INIT, INIT_SCRIPT = "/run/tallyworks/init", "/run/tallyworks/main"

ISOLATION = [
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", USER_ID, "--gid", USER_ID, "--hostname", "sandbox"),
    *("--as-pid-1", "--new-session", "--die-with-parent"),
]
ETC_SHOWN = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime timezone os-release debian_version protocols
    services mime.types fonts terminfo ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates
    crypto-policies pki/ca-trust pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf java java-* python3*
    perl R maven/m2.conf maven/logging
"""
ETC_WRITTEN = {
    "passwd": f"sandbox:x:{USER_ID}:{USER_ID}:sandbox:/home/sandbox:/bin/bash\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "group": f"sandbox:x:{USER_ID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    # Where slirp4netns answers.
    "resolv.conf": "nameserver 10.0.2.3\n",
}
# Relative to an installation of programs: where people keep passwords, or their own code.
PRIVATE_IN_PREFIX = ("etc/npmrc", "pip.conf", ".npmrc", ".condarc", "conf/settings.xml", "credentials.toml")
PRIVATE_IN_SYSTEM = tuple(map(Path, ("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var")))


class View:
    """`private` folders stay hidden even if they lie inside something that is shown."""

    def __init__(
        self, user: Mapping[str, str], etc: Path, private: Sequence[Path], extra: Sequence[Path]
    ) -> None:
        home = Path(user.get("HOME") or Path.home()).resolve()
        tools = toolchains.discover(user, home, extra)
        python = Path(sys.executable).resolve()
        tools.mount(
            python, Path(sysconfig.get_path("stdlib")).resolve(), *python.parent.parent.glob("lib/*.so*")
        )
        settings = environment.machine_settings(user, home)
        certificates = environment.certificates(settings)
        configuration = [
            path
            for pattern in ETC_SHOWN.split()
            for path in Path("/etc").glob(pattern)
            if os.access(path, os.F_OK)
        ]

        self._proxies = environment.proxies(settings)
        self._variables = environment.FIXED | environment.package_indexes(settings) | tools.variables
        path = ["/home/sandbox/.local/bin", *map(str, tools.path), "/usr/local/bin", "/usr/bin", "/bin"]
        self._variables["PATH"] = ":".join(dict.fromkeys(path))

        self._mounts = [*_system(), "--proc", "/proc", "--dev", "/dev"]
        self._mounts += ["--size", str(SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"]
        for shown in (*configuration, *tools.mounts):
            self._mounts += _show(shown, shown)
        for link, target in tools.links.items():
            if tools.shows(target) and not tools.shows(link):
                self._mounts += ["--symlink", str(target), str(link)]
        for name, source in certificates.items():
            place = source if toolchains.within(source, configuration) else Path("/run/certificates", name)
            self._mounts += _show(source, place) if place != source else []
            self._variables[name] = str(place)
        etc.mkdir(parents=True, exist_ok=True)
        for name, text in ETC_WRITTEN.items():
            (etc / name).write_text(text)
            self._mounts += _show(etc / name, Path("/etc", name))
        self._mounts += [
            "--symlink",
            str(python),
            INIT,
            *_show(Path(__file__).with_name("init.py"), Path(INIT_SCRIPT)),
        ]

        blank = etc / "blank"
        blank.touch()
        prefixes = {entry.parent for entry in tools.path} | set(tools.mounts)
        secrets = [prefix / name for prefix in prefixes for name in PRIVATE_IN_PREFIX]
        hidden = [
            each.resolve()
            for each in (*private, home, *PRIVATE_IN_SYSTEM, *secrets)
            if os.access(each, os.F_OK)
        ]
        self._mounts += _hide(
            [*filter(tools.shows, hidden), *_not_public(_files_under(configuration))], blank
        )
        if os.geteuid() == 0:
            # Without any capability root still owns these files, and may read, write or chmod them.
            kernel = (entry for entry in Path("/proc").iterdir() if entry.is_file())
            self._mounts += [*_hide(_not_public(kernel), blank), "--remount-ro", "/proc"]

    def arguments(self, writable: Mapping[str, Path]) -> list[str]:
        binds = [word for inside, folder in writable.items() for word in ("--bind", str(folder), inside)]
        sealed = ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/project"]
        return [*ISOLATION, *self._mounts, *binds, *sealed, INIT, "-I", "-S", INIT_SCRIPT]

    def variables(self, *, egress: bool) -> dict[str, str]:
        return self._variables | (self._proxies if egress else {})


def _system() -> Iterator[str]:
    for folder in toolchains.SYSTEM:
        yield from (
            ("--symlink", str(folder.readlink()), str(folder))
            if folder.is_symlink()
            else _show(folder, folder)
        )


def _show(source: Path, place: Path) -> list[str]:
    # A toolchain may be uninstalled while the broker runs.
    return ["--ro-bind-try", str(source), str(place)]


def _hide(paths: Iterable[Path], blank: Path) -> Iterator[str]:
    covered: list[Path] = []
    for path in sorted(paths):
        if not toolchains.within(path, covered):
            covered.append(path)
            if path.is_dir():
                yield from ("--tmpfs", str(path), "--remount-ro", str(path))
            else:
                yield from _show(blank, path)


def _files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from (path, *path.rglob("*"))


def _not_public(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if not path.lstat().st_mode & stat.S_IROTH]

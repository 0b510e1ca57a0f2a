"""What a sandbox sees of the machine, as bubblewrap's arguments and environment."""

import os
import stat
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tallyworks.broker import environment
from tallyworks.broker.bubblewrap import toolchains
from tallyworks.broker.bubblewrap.toolchains import Toolchains, matching, within
from tallyworks.broker.environment import SHARED_MEMORY_BYTES, USER_ID

# Under these names, `pkill python` in a sandbox matches nothing of ours.
INIT, INIT_SCRIPT = "/run/tallyworks/init", "/run/tallyworks/main"

ISOLATION = [
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", USER_ID, "--gid", USER_ID, "--hostname", "sandbox"),
    *("--as-pid-1", "--new-session", "--die-with-parent"),
    *("--proc", "/proc", "--dev", "/dev", "--size", str(SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"),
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
    "gitconfig": environment.GIT_IDENTITY,
    # Where slirp4netns answers.
    "resolv.conf": "nameserver 10.0.2.3\n",
}
# Where people keep passwords or their own code: in an installation of programs, and in /usr.
PRIVATE_IN_PREFIX = """
    etc/npmrc versions/*/*/etc/npmrc .npmrc pip.conf versions/*/pip.conf .condarc credentials.toml
    conf/settings.xml candidates/maven/*/conf/settings.xml
"""
PRIVATE_IN_USR = "src local/src local/etc local/var"


class View:
    """`private` folders stay hidden even inside something that is shown. Generated files go in `scratch`."""

    def __init__(
        self, user: Mapping[str, str], scratch: Path, private: Sequence[Path], extra: Sequence[Path]
    ) -> None:
        home = Path(user.get("HOME") or Path.home()).resolve()
        tools = toolchains.discover(user, home, extra)
        settings = environment.machine_settings(user, home)
        configuration = matching(Path("/etc"), ETC_SHOWN)
        path = ["/home/sandbox/.local/bin", *map(str, tools.path), "/usr/local/bin", "/usr/bin", "/bin"]

        self._scratch = scratch
        self._mounts: list[str] = []
        self._proxies = environment.proxies(settings)
        self._variables = environment.FIXED | environment.package_indexes(settings) | tools.variables
        self._variables["PATH"] = ":".join(dict.fromkeys(path))
        self._show_init(tools)
        self._show_programs(tools)
        self._show_configuration(configuration, environment.certificates(settings))
        self._hide_private(tools, [home, *private])
        self._hide(_not_public(each for shown in configuration for each in (shown, *shown.rglob("*"))))
        if os.geteuid() == 0:
            # Without any capability root still owns these files, and may read, write or chmod them.
            self._hide(_not_public(entry for entry in Path("/proc").iterdir() if entry.is_file()))
            self._mounts += ["--remount-ro", "/proc"]

    def arguments(self, writable: Mapping[str, Path]) -> list[str]:
        binds = [word for inside, folder in writable.items() for word in ("--bind", str(folder), inside)]
        sealed = ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/project"]
        return [*ISOLATION, *self._mounts, *binds, *sealed, INIT, "-I", "-S", INIT_SCRIPT]

    def variables(self, *, egress: bool) -> dict[str, str]:
        return self._variables | (self._proxies if egress else {})

    def _show_init(self, tools: Toolchains) -> None:
        """It runs on the interpreter behind the broker's virtual environment."""
        python = Path(sys.base_prefix, "bin", f"python{sysconfig.get_python_version()}").resolve()
        libraries = python.parent.parent / "lib"
        if python.is_relative_to("/tmp"):
            # The sandbox's own /tmp would cover it. It finds its libraries beside itself.
            moved = Path(INIT).with_name("runtime")
            self._show(libraries, moved / "lib")
            self._show(python, moved / "bin" / python.name)
            python = moved / "bin" / python.name
        else:
            tools.mount(python, libraries, Path(sysconfig.get_path("stdlib")).resolve())
        self._link(Path(INIT), python)
        self._show(Path(__file__).with_name("init.py"), Path(INIT_SCRIPT))

    def _show_programs(self, tools: Toolchains) -> None:
        for folder in toolchains.SYSTEM:
            if folder.is_symlink():
                self._link(folder, folder.readlink())
            else:
                self._show(folder, folder)
        for mount in tools.mounts:
            self._show(mount, mount)
        for link, target in tools.links.items():
            if tools.shows(target) and not tools.shows(link):
                self._link(link, target)

    def _show_configuration(self, configuration: Sequence[Path], certificates: Mapping[str, Path]) -> None:
        for path in configuration:
            self._show(path, path)
        for name, text in ETC_WRITTEN.items():
            self._show(self._written(name, text), Path("/etc", name))
        for variable, path in certificates.items():
            place = path if within(path, configuration) else Path("/run/certificates", variable)
            if place != path:
                self._show(path, place)
            self._variables[variable] = str(place)

    def _hide_private(self, tools: Toolchains, private: Sequence[Path]) -> None:
        found = [*filter(Path.exists, private), *matching(Path("/usr"), PRIVATE_IN_USR)]
        for prefix in {*tools.mounts, *(entry.parent for entry in tools.path)}:
            found += matching(prefix, PRIVATE_IN_PREFIX)
        self._hide(filter(tools.shows, map(Path.resolve, found)))

    def _hide(self, paths: Iterable[Path]) -> None:
        covered: list[Path] = []
        for path in sorted(paths):
            if within(path, covered):
                continue
            covered.append(path)
            if path.is_dir():
                self._mounts += ["--tmpfs", str(path), "--remount-ro", str(path)]
            elif path.name == "settings.xml":
                # Maven refuses an empty file.
                self._show(self._written(path.name, "<settings/>"), path)
            else:
                self._show(self._written("empty", ""), path)

    def _show(self, source: Path, place: Path) -> None:
        # "try", because a toolchain may be uninstalled while the broker runs.
        self._mounts += ["--ro-bind-try", str(source), str(place)]

    def _link(self, link: Path, target: Path) -> None:
        self._mounts += ["--symlink", str(target), str(link)]

    def _written(self, name: str, text: str) -> Path:
        self._scratch.mkdir(exist_ok=True)
        (self._scratch / name).write_text(text)
        return self._scratch / name


def _not_public(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if not path.lstat().st_mode & stat.S_IROTH]

"""Finds PostgreSQL, NATS and the sandbox's programs on the machine, or fetches them into a shared cache."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from tallyworks.cli import output
from tallyworks.cli.local.system import ProgramError, locked, output_of

POSTGRES_MAJOR = 18


@dataclass(frozen=True)
class Program:
    binary: str
    title: str
    conda_specs: tuple[str, ...]
    suitable: Callable[[Path], bool]
    cache_name: str
    """Carries the pinned major version, so that a new pin is a new folder."""
    folders_off_path: tuple[str, ...] = ()
    debian_package: str | None = None


def version(binary: Path) -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", output_of(binary, "--version"))
    return tuple(map(int, found.groups())) if found else ()


def _is_postgres_with_vectors(binary: Path) -> bool:
    if version(binary)[:1] != (POSTGRES_MAJOR,):
        return False
    shared = Path(output_of(binary.with_name("pg_config"), "--sharedir"))
    return (shared / "extension" / "vector.control").exists()


POSTGRES = Program(
    binary="postgres",
    title=f"PostgreSQL {POSTGRES_MAJOR} with pgvector",
    conda_specs=(f"postgresql {POSTGRES_MAJOR}.*", "pgvector 0.*"),
    suitable=_is_postgres_with_vectors,
    cache_name=f"postgresql-{POSTGRES_MAJOR}",
    folders_off_path=(f"/usr/lib/postgresql/{POSTGRES_MAJOR}/bin", f"/usr/pgsql-{POSTGRES_MAJOR}/bin"),
)
NATS = Program(
    binary="nats-server",
    title="nats-server 2.9 or later",
    conda_specs=("nats-server >=2.9,<3",),
    suitable=lambda binary: (2, 9) <= version(binary) < (3,),
    cache_name="nats-server-2",
    folders_off_path=("/usr/sbin",),
    debian_package="nats-server",
)
BUBBLEWRAP = Program(
    binary="bwrap",
    title="bubblewrap 0.8 or later",
    conda_specs=("bubblewrap >=0.8,<1",),
    suitable=lambda binary: version(binary) >= (0, 8),
    cache_name="bubblewrap-0",
)
SLIRP4NETNS = Program(
    binary="slirp4netns",
    title="slirp4netns 1",
    conda_specs=("slirp4netns 1.*",),
    suitable=lambda binary: version(binary) >= (1,),
    cache_name="slirp4netns-1",
)


def cache_folder() -> Path:
    chosen = os.environ.get("TALLYWORKS_CACHE") or platformdirs.user_cache_dir("tallyworks")
    return Path(chosen).expanduser().resolve()


def obtain(program: Program) -> Path:
    """Returns the program's path, fetching it if neither the machine nor the cache has it."""
    try:
        return _on_machine(program) or _in_cache(program) or _fetch(program)
    except (ProgramError, OSError) as error:
        raise ProgramError(
            f"Could not get {program.title}: {error}\n"
            f"Check the network and {cache_folder()}, or install it so that `{program.binary}` is on PATH."
        ) from error


def _on_machine(program: Program) -> Path | None:
    for folder in (*os.get_exec_path(), *program.folders_off_path):
        found = shutil.which(program.binary, path=folder)
        with suppress(ProgramError):
            if found and program.suitable(Path(found).resolve()):
                return Path(found).resolve()
    return None


def _prefix(program: Program) -> Path:
    return cache_folder() / "programs" / program.cache_name


def _in_cache(program: Program) -> Path | None:
    prefix = _prefix(program)
    return prefix / "bin" / program.binary if (prefix / ".complete").exists() else None


def _fetch(program: Program) -> Path:
    # Conda packages have their prefix written into them, so they are installed in place and marked when
    # complete, not renamed into place.
    prefix = _prefix(program)
    binary = prefix / "bin" / program.binary
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with locked(prefix.with_name(f"{prefix.name}.lock")) as lock:
        if _in_cache(program):
            return binary
        output.note(f"Fetching {program.title}, once for this machine...")
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            _from_conda_forge(program.conda_specs, prefix, lock)
        except ProgramError:
            if not (program.debian_package and shutil.which("apt-get")):
                raise
            _from_debian(program.debian_package, binary)
        if not program.suitable(binary):
            raise ProgramError("the build on offer is another version")
        (prefix / ".complete").touch()
    return binary


def _from_conda_forge(specs: tuple[str, ...], prefix: Path, lock: int) -> None:
    # In a process of its own: rattler's threads and memory would otherwise stay with the caller.
    downloads = cache_folder() / "downloads"
    output_of(sys.executable, "-P", "-m", "tallyworks.cli.local.conda", prefix, downloads, *specs, lock=lock)


def _from_debian(package: str, binary: Path) -> None:
    """Unpacks one binary from the distribution's signed package, without root and without installing."""
    binary.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=binary.parent) as name:
        work = Path(name)
        (work / "lists" / "partial").mkdir(parents=True)
        apt = ("apt-get", "-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}")
        output_of(*apt, "update")
        output_of(*apt, "download", package, cwd=work)
        output_of("dpkg", "-x", *work.glob("*.deb"), work / "files")
        next(work.glob(f"files/usr/*bin/{binary.name}")).replace(binary)

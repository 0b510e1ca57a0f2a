"""Which of the folders on the user's PATH are toolchains, and what each needs to run."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
# The sandbox has its own. A mount point inside a writable folder could be swapped for a link.
RESERVED = tuple(map(Path, ("/project", "/home/sandbox", "/cache", "/tmp", "/proc", "/dev", "/sys")))

# A version manager's shims need its whole folder, which the variable names.
MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NODENV_ROOT": ".nodenv",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "SDKMAN_DIR": ".sdkman",
}
PROGRAMS = """
    python python3 pip pip3 uv uvx poetry pdm pipenv hatch tox nox ruff conda mamba micromamba pixi node npm
    npx corepack yarn pnpm bun deno cargo rustc rustup go gofmt java javac mvn gradle kotlinc scala sbt ruby
    bundle php composer dotnet swift zig ghc cabal stack elixir erl julia gcc clang make cmake ninja just
    git mise asdf
"""
# What an installation keeps beside its `bin`. Settings and credentials are elsewhere in it.
COMPANIONS = """
    lib lib64 libexec include share conf boot jmods release ssl conda-meta *-conda-linux-gnu Cellar opt
    pyvenv.cfg
"""
PROJECT_MARKS = (
    ".git",
    ".hg",
    "pyproject.toml",
    "setup.py",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "pom.xml",
)


@dataclass
class Toolchains:
    path: list[Path] = field(default_factory=list)
    mounts: list[Path] = field(default_factory=list)
    links: dict[Path, Path] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    def shows(self, path: Path) -> bool:
        return within(path, (*SYSTEM, *self.mounts))

    def mount(self, *paths: Path) -> None:
        for path in paths:
            if os.access(path, os.F_OK) and not self.shows(path) and not within(path, RESERVED):
                self.mounts = [*(other for other in self.mounts if not other.is_relative_to(path)), path]


def within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def matching(folder: Path, patterns: str) -> list[Path]:
    return [path for pattern in patterns.split() for path in folder.glob(pattern) if os.access(path, os.F_OK)]


def discover(user: Mapping[str, str], home: Path, extra: Sequence[Path] = ()) -> Toolchains:
    found = Toolchains()
    found.mount(*extra)
    entries = [Path(entry).resolve() for entry in user.get("PATH", "").split(":") if entry.startswith("/")]
    entries = [
        entry for entry in dict.fromkeys(entries) if os.access(entry, os.R_OK | os.X_OK) and entry.is_dir()
    ]
    for variable, default in MANAGERS.items():
        root = Path(user.get(variable) or home / default)
        if not home.is_relative_to(root) and any(entry.is_relative_to(root.resolve()) for entry in entries):
            found.mount(root.resolve())
            # Shims name the folder as the user did.
            found.links[root] = root.resolve()
            found.variables[variable] = str(root)
    for entry in entries:
        if not (entry.parent / "pyvenv.cfg").exists() and _add(found, entry, home):
            found.path.append(entry)
    if any((entry / "rustup").exists() for entry in found.path):
        rustup = Path(user.get("RUSTUP_HOME") or home / ".rustup").resolve()
        found.mount(rustup)
        found.variables["RUSTUP_HOME"] = str(rustup)
    for variable in ("JAVA_HOME", "GOROOT"):
        if variable in user and found.shows((folder := Path(user[variable]).resolve()) / "bin"):
            found.variables[variable] = str(folder)
    return found


def _add(found: Toolchains, folder: Path, home: Path, depth: int = 0) -> bool:
    """Mounts a folder of programs, if it is a toolchain's, and then those that its programs link to."""
    programs = [folder / name for name in PROGRAMS.split() if shutil.which(name, path=folder)]
    prefix = folder.parent
    if not found.shows(folder):
        if within(folder, RESERVED) or _in_project(folder, home):
            return False
        if folder.name == "bin" and not home.is_relative_to(prefix) and prefix != home / ".local":
            if not programs and folder.is_relative_to(home):
                return False
            is_go = (prefix / "pkg" / "tool").is_dir()
            found.mount(*([prefix] if is_go else [folder, *matching(prefix, COMPANIONS)]))
        elif programs:
            # A folder such as ~/.local/bin also holds a person's own scripts, which may hold secrets.
            found.mount(*(program for program in programs if not program.is_symlink()))
            found.links |= {program: program.resolve() for program in programs if program.is_symlink()}
        else:
            return False
    for program in programs if depth < 3 else ():
        if not found.shows(target := program.resolve()):
            _add(found, target.parent, home, depth + 1)
    return True


def _in_project(folder: Path, home: Path) -> bool:
    # The home folder itself is often a repository, of dotfiles.
    candidates = (each for each in (folder, *folder.parents) if not home.is_relative_to(each))
    return any(os.access(each / mark, os.F_OK) for each in candidates for mark in PROJECT_MARKS)

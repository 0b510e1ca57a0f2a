"""A backup's file: a tar archive of a manifest, the secrets, a dump of the database, and git's folders."""

import io
import json
import shutil
import tarfile
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO

from tallyworks.cli.output import Problem

FORMAT = 1
MANIFEST, SECRETS, DUMP = "tallyworks-backup.json", "secrets.json", "database.dump"
GIT_FOLDERS = ("repositories", "mirrors")

Refs = dict[Path, dict[Path, bytes]]


def repositories(data: Path) -> list[Path]:
    return sorted(path for folder in GIT_FOLDERS for path in (data / folder).glob("*.git"))


def read_refs(data: Path) -> Refs:
    """Each repository's small files, which say where its branches are. git replaces them whole."""
    found: Refs = {}
    for repository in repositories(data):
        files = found[repository] = {}
        # Loose refs first: git packs one before it deletes it.
        named = (repository / name for name in ("packed-refs", "HEAD", "config", "shallow"))
        for path in (*repository.glob("refs/**/*"), *named):
            with suppress(FileNotFoundError, IsADirectoryError):
                if path.suffix != ".lock":
                    files[path] = path.read_bytes()
    return found


def _objects(repository: Path) -> Iterator[Path]:
    """Until no new pack appears: whatever git deletes meanwhile, it has first put in a new one."""
    yield from repository.glob("objects/??/[0-9a-f]*")
    seen: set[Path] = set()
    while new := set(repository.glob("objects/pack/pack-*")) - seen:
        seen |= new
        yield from new


def write(target: IO[bytes], data: Path, secrets: bytes, dump: Path, refs: Refs) -> None:
    """The refs were read first, so the objects that are copied now include all that they name."""
    with tarfile.open(fileobj=target, mode="w|", dereference=True) as archive:

        def add(name: str, content: bytes | None) -> None:
            entry = tarfile.TarInfo(name)
            entry.mtime, entry.mode, entry.size = int(time.time()), 0o600, len(content or b"")
            entry.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            archive.addfile(entry, io.BytesIO(content or b""))

        def name_of(path: Path) -> str:
            return f"data/{path.relative_to(data)}"

        add(MANIFEST, json.dumps({"format": FORMAT, "version": version("tallyworks")}).encode())
        add(SECRETS, secrets)
        for repository, files in refs.items():
            for folder in ("refs/heads", "objects/pack"):
                add(name_of(repository / folder), None)
            for path, content in files.items():
                add(name_of(path), content)
            for path in _objects(repository):
                with suppress(FileNotFoundError):
                    archive.add(path, name_of(path))
        # Last, so that a file which was cut short anywhere is noticed.
        archive.add(dump, DUMP)


def unpack(source: Path, folder: Path) -> None:
    try:
        with tarfile.open(source) as archive:
            manifest = json.load(archive.extractfile(MANIFEST) or io.BytesIO())
            if manifest["format"] != FORMAT:
                raise Problem(f"That is from Tallyworks {manifest['version']}. Upgrade, then restore it.")
            within = tuple(f"data/{name}/" for name in GIT_FOLDERS)
            of_git = [
                each for each in archive if each.name.startswith(within) and ".." not in each.name.split("/")
            ]
            for member in (archive.getmember(SECRETS), archive.getmember(DUMP), *of_git):
                _extract(archive, member, folder / member.name)
    except (tarfile.TarError, EOFError, KeyError, ValueError) as error:
        raise Problem("That is not a whole backup of Tallyworks.") from error


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, target: Path) -> None:
    """Makes only folders and plain files, whatever the archive says of links, owners and modes."""
    (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
    if member.isfile() and (content := archive.extractfile(member)):
        with target.open("wb") as file:
            shutil.copyfileobj(content, file)

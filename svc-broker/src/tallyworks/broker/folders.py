"""Lists folders for a picker, on the platform's machine or a runner's."""

import os
from pathlib import Path

from tallyworks.core.errors import Refusal
from tallyworks.core.folders import below, real
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN
from tallyworks.v1.runner_pb2 import Folder

MAX_FOLDERS = 1000


def is_repository(folder: Path) -> bool:
    def has(name: str) -> bool:
        return os.access(folder / name, os.F_OK)

    return has(".git") or (has("HEAD") and has("objects"))


def listing(path: str, base: Path) -> Folder:
    """No path means the base. Hidden folders and links are left out."""
    base = real(base)
    folder = base if not path or real(path) == base else below(path, base)
    found = Folder(path=str(folder), parent="" if folder == base else str(folder.parent))
    try:
        with os.scandir(folder) as entries:
            names = sorted(
                (
                    entry.name
                    for entry in entries
                    if entry.is_dir(follow_symlinks=False)
                    and entry.name.isprintable()
                    and entry.name[0] != "."
                ),
                key=str.casefold,
            )
    except (FileNotFoundError, NotADirectoryError):
        return found
    except OSError as error:
        raise Refusal(ERROR_CODE_FORBIDDEN, f"{folder} cannot be read: {error.strerror}.") from error
    found.exists, found.is_repository = True, is_repository(folder)
    found.cut = len(names) > MAX_FOLDERS
    for name in names[:MAX_FOLDERS]:
        inner = folder / name
        found.folders.add(path=str(inner), parent=found.path, exists=True, is_repository=is_repository(inner))
    return found

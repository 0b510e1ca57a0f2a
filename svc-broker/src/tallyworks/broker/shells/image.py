"""What an image must have, and what is put into it."""

from collections.abc import Mapping

from tallyworks.broker import environment
from tallyworks.core.settings import Environment
from tallyworks.v1 import broker_pb2 as pb

FOLDERS = {"/project": "project", "/home/sandbox": "home", "/tmp": "tmp", "/cache": "cache"}
NEEDS = "It needs bash 4.4 or later, GNU coreutils, awk, sed and git."
# Its arguments are pairs of a path and a text.
FURNISH = 'while (($#)); do [[ -e $1 ]] || { mkdir -p "${1%/*}" && printf %s "$2" >"$1"; }; shift 2; done; :'


class Images(Environment):
    # The image of projects that name none.
    default_image: str = "docker.io/library/python:3.13-bookworm"


def furnishing(more: Mapping[str, str]) -> pb.Command:
    """Writes the home folder's files, and more by their paths, where there are none yet."""
    files = environment.HOME_FILES | {".config/git/config": environment.GIT_IDENTITY}
    texts = {**{f"/home/sandbox/{name}": text for name, text in files.items()}, **more}
    return pb.Command(script=FURNISH, arguments=[word for pair in texts.items() for word in pair])

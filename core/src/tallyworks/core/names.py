"""Ids, and the names that become paths."""

import re
import secrets
import time
import unicodedata

from google.protobuf.descriptor import EnumDescriptor

# Stands for a project's repository, in place of a path or a URL, when the platform keeps it.
KEPT = "kept"
# The same, for one that lives on the project's runner.
RUNNER = "runner"


def new_id() -> str:
    """Ids sort by time of creation. Their end is random, so a short form takes the last characters."""
    return id_at(time.time_ns()) + secrets.token_hex(7)


def id_at(time_ns: int) -> str:
    """Sorts after the ids that were made before that time, and before the others."""
    return f"{time_ns // 1000:014x}"


def path_name(title: str, record_id: str) -> str:
    """A readable name that is safe as a folder and as part of a git ref."""
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:40].rstrip("-")
    return f"{slug}-{record_id[-8:]}".lstrip("-")


def git_host(url: str) -> str:
    """The name that a remote's token is kept under, such as `https://github.com`. Empty unless it is HTTP."""
    origin = re.match(r"https?://[a-z0-9.:\[\]-]+(?=/|$)", url.lower())
    return origin[0] if origin else ""


def github_api(site: str) -> str:
    in_cloud = site == "https://github.com" or site.endswith(".ghe.com")
    return site.replace("://", "://api.") if in_cloud else f"{site}/api/v3"


def enum_names(enum: EnumDescriptor) -> dict[int, str]:
    """An enum's values without their shared prefix: `ORIGIN_INFRA` is `infra`."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values}


def is_pinned_image(image: str) -> bool:
    """Whether a container image's name has a digest, or a tag other than `latest`."""
    name = r"([\w.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*"
    pin = r":(?!latest$)\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64}"
    return bool(re.fullmatch(f"{name}({pin})", image, re.ASCII))

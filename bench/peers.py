"""The programs that Tallyworks is compared with, each installed from PyPI into an environment of its own."""

import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path
from uv import find_uv_bin

ENVIRONMENTS = user_cache_path("tallyworks-bench")
# LiteLLM, which every peer is or uses, otherwise downloads each of these.
_LOCAL_COPIES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@dataclass(frozen=True)
class Peer:
    name: str
    requirements: tuple[str, ...]
    python: str = "3.12"

    @cached_property
    def bin(self) -> Path:
        """The folder of its programs. The first use installs them."""
        folder = ENVIRONMENTS / self.name
        if not folder.exists():
            _uv("venv", "--no-project", "--no-python-downloads", "--python", self.python, folder)
        _uv("pip", "install", "--compile-bytecode", "--python", folder, *self.requirements)
        return folder / "bin"


def _uv(*arguments: str | Path) -> None:
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


def environment(home: Path) -> dict[str, str]:
    """Inherits no key, setting or telemetry endpoint. OpenHands sends traces only if it is given one."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        "ANONYMIZED_TELEMETRY": "false",
        "HF_HUB_OFFLINE": "1",
        **{f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL_COPIES},
    }

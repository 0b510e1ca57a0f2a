"""Generates the protobuf code and the web client's bundle whenever a wheel is built, editable ones too."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Generate(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for command in (("proto/compile.py", "python"), ("web/build.py",)):
            subprocess.run([sys.executable, *command], cwd=self.root, check=True)

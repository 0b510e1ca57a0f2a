"""What `tallyworks runner` hands to the runner, as `TALLYWORKS_RUNNER_*` variables."""

from pathlib import Path

from pydantic import SecretStr
from pydantic_settings import SettingsConfigDict

from tallyworks.core.settings import Environment


class Options(Environment):
    model_config = SettingsConfigDict(env_prefix="TALLYWORKS_RUNNER_")

    url: str
    project_id: str
    machine: str
    # The product's own folder on this machine, and the runner's within it.
    home: Path
    folder: Path
    # A device key's file, or else a personal token.
    key_file: Path | None = None
    token: SecretStr = SecretStr("")
    # The repository, or else the folder below which its person may pick one.
    path: Path | None = None
    browse: Path | None = None
    # The one folder to which it may copy files.
    mirror: Path | None = None
    # How long a runner's sandboxes keep their processes without a connection.
    linger_s: float = 300

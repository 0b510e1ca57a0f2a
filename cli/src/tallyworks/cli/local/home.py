"""The folder that holds one installation: its data, secrets, logs and what is known about its run."""

import fcntl
import json
import os
import secrets
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any, Self

import platformdirs

from tallyworks.cli.local.system import is_private, write_private
from tallyworks.cli.output import Problem


@dataclass(frozen=True)
class Secrets:
    installation_id: str
    database_password: str = field(repr=False)
    nats_password: str = field(repr=False)
    service_token: str = field(repr=False)
    master_key: str = field(repr=False)
    # Set only while the master key is being replaced.
    previous_master_key: str = field(default="", repr=False)


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def default(cls) -> Self:
        chosen = os.environ.get("TALLYWORKS_HOME") or platformdirs.user_data_dir("tallyworks")
        return cls(Path(chosen).expanduser().resolve())

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def database(self) -> Path:
        return self.path / "postgres"

    @property
    def secrets_file(self) -> Path:
        return self.path / "secrets.json"

    @property
    def token_file(self) -> Path:
        return self.path / "owner-token"

    @property
    def launch_lock(self) -> Path:
        """Held while starting or stopping, so that two commands at once take turns."""
        return self.run / "launch.lock"

    @property
    def supervisor_lock(self) -> Path:
        return self.run / "supervisor.lock"

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def nearest_existing(self) -> Path:
        return next(path for path in (self.path, *self.path.parents) if path.exists())

    def require_usable(self) -> None:
        if fault := self._fault():
            raise Problem(f"{fault}. Set TALLYWORKS_HOME to a new or empty folder of your own.")

    def _fault(self) -> str | None:
        nearest = self.nearest_existing()
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            return f"{nearest} is not a folder that you can write to"
        if nearest != self.path:
            return None
        if self.path.stat().st_uid != os.geteuid():
            return f"{self.path} belongs to another user"
        # Closing a folder such as ~ or /srv would break whatever else lives there.
        is_foreign = any(self.path.iterdir()) and not self.secrets_file.exists()
        if is_foreign and not is_private(self.path):
            return f"{self.path} holds other files and is open to other users"
        return None

    def create(self) -> None:
        self.require_usable()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)
        for name in ("run", "logs", "data"):
            (self.path / name).mkdir(mode=0o700, exist_ok=True)

    def secrets(self) -> Secrets:
        """Generated on the first call, and never again: new ones would not open the existing data."""
        if not self.secrets_file.exists() and not self.database.exists():
            made = Secrets(str(uuid.uuid4()), *(secrets.token_hex(32) for _ in range(4)))
            self.save_secrets(made)
        try:
            return Secrets(**json.loads(self.secrets_file.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise Problem(
                f"{self.secrets_file} is missing or damaged, and the data beside it cannot be opened without "
                "it. Restore it from a backup, or set TALLYWORKS_HOME to a new folder."
            ) from error

    def save_secrets(self, kept: Secrets) -> None:
        write_private(self.secrets_file, json.dumps(asdict(kept), indent=2))

    def remember(self, name: str, value: Any) -> None:
        write_private(self.run / f"{name}.json", json.dumps({"home": self.path.stat().st_ino, name: value}))

    def recall(self, name: str) -> Any:
        """None if nothing was remembered, or if it came with a copy and describes another home's run."""
        try:
            stored = json.loads((self.run / f"{name}.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return stored[name] if stored["home"] == self.path.stat().st_ino else None

    def forget(self, name: str) -> None:
        (self.run / f"{name}.json").unlink(missing_ok=True)

    def open_log(self, name: str) -> IO[bytes]:
        self.log(name).touch(mode=0o600)
        return self.log(name).open("ab")

    def is_supervised(self) -> bool:
        """The supervisor holds a lock while it lives, so no stale file can say that it does."""
        try:
            with self.supervisor_lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

"""Settings that every process reads from `TALLYWORKS_*` variables."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, IPvAnyNetwork, NonNegativeFloat, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIN_SECRET_LENGTH = 16
EXAMPLE_WORDS = ("changeme", "change-me", "change_me", "example", "password", "placeholder")


def _strong(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value()
    if len(text) < MIN_SECRET_LENGTH or any(word in text.lower() for word in EXAMPLE_WORDS):
        raise ValueError(f"use at least {MIN_SECRET_LENGTH} random characters, not an example value")
    return secret


Secret = Annotated[SecretStr, AfterValidator(_strong)]
Networks = Annotated[
    list[IPvAnyNetwork],
    NoDecode,
    BeforeValidator(lambda given: given.replace(",", " ").split() if isinstance(given, str) else given),
]


class Environment(BaseSettings):
    """The base of all settings. A service that has some of its own derives a class from it."""

    model_config = SettingsConfigDict(
        env_prefix="TALLYWORKS_", env_ignore_empty=True, hide_input_in_errors=True
    )


class HostUrls(Environment):
    """The operator's own GitHub Enterprise or GitLab, for signing in and for repositories."""

    github_url: str = "https://github.com"
    gitlab_url: str = "https://gitlab.com"


class Settings(Environment):
    database_url: SecretStr
    nats_url: SecretStr
    service_token: Secret
    previous_service_token: Secret | None = None
    master_key: Secret
    previous_master_key: Secret | None = None

    installation_id: str
    data_dir: Path
    # One person on their own machine: local paths and private addresses may be named.
    local: bool = False
    # Private addresses that users' URLs may point at all the same, such as "10.2.0.0/16,10.3.0.7".
    allowed_networks: Networks = []
    # Maintainers may name repositories below this folder.
    mount_base: Path | None = None

    execution_address: str
    broker_address: str
    backlog_address: str
    metering_address: str
    catalog_address: str
    # Where this process listens, if that differs from the address that the others call.
    listen_address: str | None = None
    # HOST:PORT of the probes and the metrics. Without it, there are none.
    probe_address: str | None = None
    # After SIGTERM: how long it serves on while reporting unready, and how long calls may then take to end.
    drain_delay_s: NonNegativeFloat = 0
    drain_s: NonNegativeFloat = 5

    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_authority: Path | None = None

    @property
    def kept_dir(self) -> Path:
        return self.data_dir / "repositories"

    @property
    def mirrors_dir(self) -> Path:
        return self.data_dir / "mirrors"

    def address_of(self, service: str) -> str:
        return str(getattr(self, f"{service}_address"))

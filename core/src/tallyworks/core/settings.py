"""Settings that every process reads from `TALLYWORKS_*` variables."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, NonNegativeFloat, SecretStr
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

    # A GitHub Enterprise server, for signing in and for repositories.
    github_url: str = "https://github.com"
    # A self-hosted GitLab, for signing in and for repositories.
    gitlab_url: str = "https://gitlab.com"


class Retention(Environment):
    # How long the log of a run or a chat is kept after its last event. Without it, for good.
    keep_logs_days: float | None = Field(None, gt=0, le=10_000)
    # How long a version of a brief, rule, story or design is kept once it is replaced. Without it, for good.
    keep_versions_days: float | None = Field(None, gt=0, le=10_000)


class Settings(Environment):
    # PostgreSQL, as `postgresql://USER:PASSWORD@HOST/DATABASE`.
    database_url: SecretStr
    # NATS with JetStream, as `nats://USER:PASSWORD@HOST:4222`.
    nats_url: SecretStr
    # What the services and operators' commands show each other. At least 16 random characters.
    service_token: Secret
    # Also accepted, while the service token is being replaced.
    previous_service_token: Secret | None = None
    # Seals provider keys and webhook secrets. At least 16 random characters.
    master_key: Secret
    # Also opens them, while the master key is being replaced.
    previous_master_key: Secret | None = None

    # Tells this installation's sandboxes from those of others on the same machine or cluster.
    installation_id: str
    # Holds kept repositories, mirrors and sandboxes' files.
    data_dir: Path
    # One person on their own machine: local paths and private addresses may be named.
    local: bool = False
    # Private addresses that users' URLs may point at all the same, such as `10.2.0.0/16,10.3.0.7`.
    allowed_networks: Networks = []
    # Maintainers may name repositories below this folder.
    mount_base: Path | None = None

    # Where execution is called, as `HOST:PORT` or `unix:PATH`.
    execution_address: str
    # Where the broker is called.
    broker_address: str
    # Where backlog is called.
    backlog_address: str
    # Where metering is called.
    metering_address: str
    # Where the catalog is called.
    catalog_address: str
    # Where this process listens, if that differs from the address that the others call.
    listen_address: str | None = None
    # `HOST:PORT` of the probes and the metrics. Without it, there are none.
    probe_address: str | None = None
    # How long a process serves on after SIGTERM, while it reports that it is unready.
    drain_delay_s: NonNegativeFloat = 0
    # How long its calls may then take to end.
    drain_s: NonNegativeFloat = 5

    # A service's certificate. With the key and the authority, the services speak TLS to each other.
    tls_certificate: Path | None = None
    # That certificate's private key.
    tls_key: Path | None = None
    # The certificate of the authority that signed it.
    tls_authority: Path | None = None
    # The name on every service's certificate, if that is not the host by which it is called.
    tls_name: str | None = None

    @property
    def kept_dir(self) -> Path:
        return self.data_dir / "repositories"

    @property
    def mirrors_dir(self) -> Path:
        return self.data_dir / "mirrors"

    def address_of(self, service: str) -> str:
        return str(getattr(self, f"{service}_address"))

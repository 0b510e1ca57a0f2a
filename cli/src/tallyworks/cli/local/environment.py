"""The environment that the services get: what tools need from the user's, and the platform's settings."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from tallyworks.cli.local import nats, postgres, programs
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import LOOPBACK

GRPC_SERVICES = ("execution", "broker", "backlog", "metering", "catalog")
SANDBOX_PROGRAMS = {"TALLYWORKS_BWRAP": programs.BUBBLEWRAP, "TALLYWORKS_SLIRP4NETNS": programs.SLIRP4NETNS}

_PASSED = (
    *("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*", "XDG_*"),
    *("SSL_CERT_*", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE", "GIT_SSL_CA*"),
    *("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("PIP_*", "UV_*", "NPM_CONFIG_*", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOSUMDB", "GOFLAGS"),
    *("PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "RUSTUP_HOME", "CARGO_HOME", "GOROOT", "GOPATH", "JAVA_HOME"),
    *("VOLTA_HOME", "PNPM_HOME", "BUN_INSTALL", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "SDKMAN_DIR"),
    *("RBENV_ROOT", "NODENV_ROOT", "COREPACK_NPM_REGISTRY", "CARGO_HTTP_CAINFO"),
    *("LD_LIBRARY_PATH", "SSH_AUTH_SOCK", "DOCKER_HOST", "OTEL_*", "HF_*"),
)
_CREDENTIALS = ("*KEY", "*TOKEN", "*PASSWORD", "*SECRET")


def inherited(user: Mapping[str, str]) -> dict[str, str]:
    def matches(name: str, patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(name.upper(), pattern) for pattern in patterns)

    return {
        name: value
        for name, value in user.items()
        if name.startswith("TALLYWORKS_") or (matches(name, _PASSED) and not matches(name, _CREDENTIALS))
    }


def for_services(home: Home, addresses: Addresses) -> dict[str, str]:
    secrets = home.secrets()
    return inherited(os.environ) | {
        "TALLYWORKS_LOCAL": "true",
        "TALLYWORKS_HOME": str(home.path),
        "TALLYWORKS_CACHE": str(programs.cache_folder()),
        "TALLYWORKS_DATA_DIR": str(home.path / "data"),
        "TALLYWORKS_INSTALLATION_ID": secrets.installation_id,
        "TALLYWORKS_SERVICE_TOKEN": secrets.service_token,
        "TALLYWORKS_MASTER_KEY": secrets.master_key,
        "TALLYWORKS_PREVIOUS_MASTER_KEY": secrets.previous_master_key,
        "TALLYWORKS_DATABASE_URL": postgres.url(addresses.postgres_sockets, secrets.database_password),
        "TALLYWORKS_NATS_URL": nats.url(addresses.nats_port, secrets.nats_password),
        "TALLYWORKS_HTTP_HOST": LOOPBACK,
        "TALLYWORKS_HTTP_PORT": str(addresses.http_port),
        **{f"TALLYWORKS_{name.upper()}_ADDRESS": addresses.grpc(name) for name in GRPC_SERVICES},
    }

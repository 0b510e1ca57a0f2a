"""What commands find around them. Nothing of the user's gets in unless it is named here."""

import configparser
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

USER_ID = "1000"
SHARED_MEMORY_BYTES = 256 * 1024 * 1024
GIT_IDENTITY = "[user]\nname = Sandbox\nemail = sandbox@localhost\n"
# Link-local addresses, and two cloud metadata services that lie outside them.
METADATA_NETWORKS = ("169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32")
FIXED = {
    "HOME": "/home/sandbox",
    "USER": "sandbox",
    "LOGNAME": "sandbox",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "CI": "true",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Otherwise a command that times out loses what it printed last.
    "PYTHONUNBUFFERED": "1",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PIP_CACHE_DIR": "/cache/pip",
    "UV_CACHE_DIR": "/cache/uv",
    "UV_LINK_MODE": "copy",
    "NPM_CONFIG_CACHE": "/cache/npm",
    "YARN_CACHE_FOLDER": "/cache/yarn",
    "YARN_GLOBAL_FOLDER": "/cache/yarn-global",
    "PNPM_CONFIG_STORE_DIR": "/cache/pnpm",
    "COREPACK_HOME": "/cache/corepack",
    "CARGO_HOME": "/cache/cargo",
    "GOMODCACHE": "/cache/go/modules",
    "GOCACHE": "/cache/go/build",
}
# Before version 11, pnpm's only variable for this is one of which npm complains.
HOME_FILES = {".config/pnpm/rc": "store-dir=/cache/pnpm\n"}
CERTIFICATES = """
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS NIX_SSL_CERT_FILE
    GIT_SSL_CAINFO PIP_CERT NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO
"""
SETTINGS = """
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_DEFAULT_TIMEOUT UV_INDEX UV_INDEX_URL
    UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_NATIVE_TLS NPM_CONFIG_REGISTRY COREPACK_NPM_REGISTRY GOPROXY
    GOSUMDB GOPRIVATE GONOSUMDB PYENV_VERSION
"""
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")

# A user name, a query, or a part of the path that looks like a token.
_CREDENTIAL = re.compile(r"[@?]|(?<!/)/(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{16,}(?:[/\s,|]|$)")


def holds_credential(value: str) -> bool:
    return bool(_CREDENTIAL.search(value))


def machine_settings(user: Mapping[str, str], home: Path) -> dict[str, str]:
    """The user's variables, over pip's and npm's files in the form of variables. Names are in upper case."""
    found: dict[str, str] = {}
    files = {
        "PIP": (Path("/etc/pip.conf"), home / ".pip/pip.conf", home / ".config/pip/pip.conf"),
        "NPM_CONFIG": (Path("/etc/npmrc"), home / ".npmrc"),
    }
    for prefix, paths in files.items():
        for path in paths:
            parser = configparser.ConfigParser(
                interpolation=None, strict=False, allow_no_value=True, delimiters="="
            )
            with suppress(OSError, UnicodeError, configparser.Error):
                parser.read_string(f"[global]\n{path.read_text()}")
                found |= {f"{prefix}_{key}": value for key, value in parser["global"].items() if value}
    return {name.upper().replace("-", "_"): value for name, value in {**found, **user}.items() if value}


def package_indexes(settings: Mapping[str, str]) -> dict[str, str]:
    """Without the addresses that hold a credential, or name a folder that the sandbox does not have."""
    found = {}
    for name in SETTINGS.split():
        words = settings.get(name, "").split()
        if kept := [word for word in words if not holds_credential(word) and not word.startswith("file:")]:
            found[name] = " ".join(kept)
    return found


def certificates(settings: Mapping[str, str]) -> dict[str, Path]:
    """Those that exist and come with no private key."""
    found = {}
    for name in CERTIFICATES.split():
        with suppress(KeyError, OSError):
            path = Path(settings[name]).resolve()
            files = [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]
            if not any(b"PRIVATE KEY" in file.read_bytes() for file in files):
                found[name] = path
    return found


def proxies(settings: Mapping[str, str]) -> dict[str, str]:
    found = {
        name: settings[name] for name in PROXIES if name in settings and not holds_credential(settings[name])
    }
    if found:
        found["NO_PROXY"] = f"localhost,127.0.0.1,::1,{settings.get('NO_PROXY', '')}".rstrip(",")
    return found | {name.lower(): value for name, value in found.items()}


def own_networks() -> set[str]:
    """The addresses of this machine's interfaces, other than loopback."""
    return {
        f"{address.address}/32"
        for addresses in psutil.net_if_addrs().values()
        for address in addresses
        if address.family == socket.AF_INET and not address.address.startswith("127.")
    }

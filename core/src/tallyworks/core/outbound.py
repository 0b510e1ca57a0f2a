"""Keeps the URLs that users supply (providers, webhooks, git hosts) away from the operator's private network.

Call `check_url` when a URL is saved, so that the person hears at once. Give every aiohttp connector that
follows such URLs `socket_factory=guarded_sockets(settings)`: by then, a name may point somewhere else.
Through the operator's proxy, which makes the connection itself, call `check_url` before each request instead.
"""

import asyncio
import errno
import re
import socket
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any
from urllib.parse import urlsplit

from aiohttp import ClientSession, SocketFactoryType, TCPConnector

from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Settings
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN

MAX_RETRY_AFTER_S = 24 * 3600
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Both carry an IPv4 address in their last 32 bits: mapped addresses, and those of NAT64.
_CARRIERS = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))


class PrivateAddress(OSError):
    """An `OSError`, so that the connector goes on to the name's other addresses."""

    def __init__(self) -> None:
        super().__init__(
            errno.EACCES,
            "The URL points at a private address. Give a public one, "
            "or ask the operator to add it to TALLYWORKS_ALLOWED_NETWORKS.",
        )

    @property
    def refusal(self) -> Refusal:
        return Refusal(ERROR_CODE_FORBIDDEN, str(self.strerror))


def is_allowed(settings: Settings, host: str) -> bool:
    address: IPv4Address | IPv6Address = ip_address(host)
    if any(address in network for network in _CARRIERS):
        address = IPv4Address(address.packed[-4:])
    is_public = address.is_global and not address.is_multicast
    return settings.local or is_public or any(address in network for network in settings.allowed_networks)


def guarded_sockets(settings: Settings) -> SocketFactoryType | None:
    def open_socket(info: Any) -> socket.socket:
        family, kind, protocol, _, address = info
        if not is_allowed(settings, address[0]):
            raise PrivateAddress
        return socket.socket(family, kind, protocol)

    return None if settings.local else open_socket


def refusal_of(error: BaseException | None) -> Refusal | None:
    """What to tell the user, if the guard is why a connection failed. Such a failure is not worth a retry."""
    if error is None:
        return None
    return error.refusal if isinstance(error, PrivateAddress) else refusal_of(error.__cause__)


@lru_cache(maxsize=256)
def proxy_for(base_url: str) -> str | None:
    """aiohttp's own reading of the proxy variables takes two trips to a thread on every request."""
    url = urlsplit(base_url)
    if url.hostname in LOOPBACK or urllib.request.proxy_bypass(url.netloc):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


async def allowed_addresses(settings: Settings, url: str) -> list[str]:
    """The host's addresses that may be called: none if it does not resolve. Refuses if it has only others."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(urlsplit(url).hostname, None)
    except (OSError, UnicodeError):
        return []
    addresses = dict.fromkeys(str(address[0]) for *_, address in found)
    if allowed := [address for address in addresses if is_allowed(settings, address)]:
        return allowed
    raise PrivateAddress().refusal


async def check_url(settings: Settings, url: str) -> None:
    """A name that does not resolve yet passes: the connector has the last word."""
    if not settings.local:
        await allowed_addresses(settings, url)


async def session(settings: Settings, url: str, **options: Any) -> ClientSession:
    """For a few requests to that URL's host, guarded as above."""
    if proxy := proxy_for(url):
        await check_url(settings, url)
    connector = TCPConnector(socket_factory=None if proxy else guarded_sockets(settings))
    return ClientSession(connector=connector, proxy=proxy, **options)


def retry_after_s(headers: Mapping[str, str]) -> float:
    """How long an answer asks its caller to wait: 0 if it does not say, and a day at most."""
    value = headers.get("Retry-After", "").strip()
    seconds = 0.0
    if re.fullmatch(r"\d+(\.\d+)?", value):
        seconds = float(value)
    else:
        with suppress(ValueError, TypeError):
            seconds = (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    return min(max(0, seconds), MAX_RETRY_AFTER_S)

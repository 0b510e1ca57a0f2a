"""The only HTTP requests for inference that the product makes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp

from tallyworks.core import outbound
from tallyworks.core.outbound import retry_after_s
from tallyworks.core.settings import Settings
from tallyworks.metering import failures
from tallyworks.metering.dialects.reading import MALFORMED
from tallyworks.metering.failures import Failure
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.catalog_pb2 import DIALECT_ANTHROPIC, Resolution

CONNECT_S = 15
MAX_ERROR_BYTES = 64 * 1024
NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


@dataclass
class Route:
    """A resolved model, with its key opened."""

    resolution: Resolution
    key: str = field(repr=False)

    @property
    def model(self) -> str:
        return f"{self.resolution.provider.name}/{self.resolution.model.name}"

    @property
    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "User-Agent": "tallyworks"}
        if self.resolution.provider.dialect == DIALECT_ANTHROPIC:
            return (
                headers | {"anthropic-version": "2023-06-01"} | ({"x-api-key": self.key} if self.key else {})
            )
        return headers | ({"Authorization": f"Bearer {self.key}"} if self.key else {})


@dataclass
class Exchange:
    """One request. Once it has left, it may be billed unless the provider answers with an error status."""

    path: str
    body: bytes
    billable: bool = False


class Upstream:
    def __init__(self, settings: Settings, silence_s: float) -> None:
        self._settings = settings
        self._silence_s = silence_s
        # The operator's proxy may well have a private address.
        self._direct, self._proxied = (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=sockets),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(connect=CONNECT_S, sock_read=silence_s),
            )
            for sockets in (outbound.guarded_sockets(settings), None)
        )

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()

    @asynccontextmanager
    async def post(self, route: Route, exchange: Exchange) -> AsyncIterator[aiohttp.StreamReader]:
        """Gives the body of a successful response. What goes wrong, also in reading it, is a `Failure`."""
        provider = route.resolution.provider
        name, proxy = provider.name, outbound.proxy_for(provider.url)
        if proxy:
            await outbound.check_url(self._settings, provider.url)
        exchange.billable = True
        try:
            async with (self._proxied if proxy else self._direct).post(
                provider.url.rstrip("/") + exchange.path,
                data=exchange.body,
                headers=route.headers,
                proxy=proxy,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    exchange.billable = False
                    body = await read_until(response.content, MAX_ERROR_BYTES)
                    complaint = failures.read_response(response.status, body)
                    raise failures.classify(complaint, name, route.key, retry_after_s(response.headers))
                yield response.content
        except NEVER_SENT as error:
            exchange.billable = False
            if refusal := outbound.refusal_of(error):
                raise refusal from None
            certificate = isinstance(error, aiohttp.ClientSSLError)
            cause = "has no certificate that this machine trusts" if certificate else "cannot be reached"
            message = f"{name} {cause}. Check its URL, the network and any proxy."
            raise Failure(common.ERROR_CODE_UNAVAILABLE, message, retry=not certificate) from None
        except TimeoutError:
            message = f"{name} was silent for {self._silence_s:g} s. Try again."
            raise Failure(common.ERROR_CODE_TIMEOUT, message, retry=True) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ConnectionError):
            raise broke_off(name) from None
        except MALFORMED:
            raise malformed(name) from None


def broke_off(provider: str) -> Failure:
    return Failure(common.ERROR_CODE_UNAVAILABLE, f"{provider} broke off its answer. Try again.", retry=True)


def malformed(provider: str) -> Failure:
    message = f"{provider} sent an answer that cannot be read. Check the provider's URL and dialect."
    return Failure(common.ERROR_CODE_UNAVAILABLE, message)


def endless(provider: str) -> Failure:
    message = f"{provider} sent far more than was asked for, so its answer was dropped. Check the provider."
    return Failure(common.ERROR_CODE_UNAVAILABLE, message)


async def read_until(content: aiohttp.StreamReader, most_bytes: int) -> bytes:
    """Stops at the end, or soon after this many bytes."""
    body = bytearray()
    while len(body) <= most_bytes and (data := await content.readany()):
        body += data
    return bytes(body)

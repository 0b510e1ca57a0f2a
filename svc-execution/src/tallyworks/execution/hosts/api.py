"""What the hosts' APIs have in common: a token, pages, rate limits, cached answers and errors."""

import asyncio
import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from tallyworks.core import outbound
from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Settings
from tallyworks.execution.jobs import Outage
from tallyworks.v1 import common_pb2 as common

TIMEOUT_S = 30
PAGE_SIZE = 100
MAX_ITEMS = 3000
MAX_ANSWER_BYTES = 20 << 20
MAX_CACHED_BYTES = 16 << 20
# A rate limit that ends sooner than this is waited for.
SHORT_WAIT_S = 5
# What GitHub asks for when it names no time.
UNNAMED_WAIT_S = 60
# Redirects and short waits, together.
TRIES = 4


class Answer(NamedTuple):
    body: bytes
    etag: str
    next_page: URL | None


class HostError(Refusal):
    """The host understood, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(common.ERROR_CODE_REPOSITORY, message)
        self.status = status


def _strange(what: str) -> Refusal:
    message = f"The host's answer {what}. Check the repository's URL, and which kind of host it is."
    return Refusal(common.ERROR_CODE_REPOSITORY, message)


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise _strange(f"has no {name!r}")


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body, object_hook=_Fields)
    except (ValueError, RecursionError):
        raise _strange("is not JSON") from None


def _said(body: bytes) -> str:
    """The words of an error. Both hosts nest them in several ways."""

    def words(value: object) -> list[str]:
        if isinstance(value, dict):
            named = [
                value[name] for name in ("message", "errors", "error", "error_description") if name in value
            ]
            return words(named) or [f"{name} {' '.join(words(inner))}" for name, inner in value.items()]
        return [word for each in value for word in words(each)] if isinstance(value, list) else [str(value)]

    try:
        return "; ".join(words(_parsed(body)))
    except Refusal:
        return ""


def _wait_s(status: int, headers: Mapping[str, str], body: bytes) -> float | None:
    """None unless it is a rate limit."""
    spent = headers.get("X-RateLimit-Remaining") == "0"
    if not (
        status == 429 or (status == 403 and (spent or "Retry-After" in headers or b"rate limit" in body))
    ):
        return None
    reset = headers.get("X-RateLimit-Reset" if spent else "RateLimit-Reset", "")
    until_reset_s = max(1, float(reset) - time.time()) if reset.isdecimal() else UNNAMED_WAIT_S
    return outbound.retry_after_s(headers) or min(until_reset_s, outbound.MAX_RETRY_AFTER_S)


class Connections:
    """One for each process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(socket_factory=outbound.guarded_sockets(settings)),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(TIMEOUT_S),
        )
        # The operator's proxy may itself be private.
        self.proxied = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), timeout=self.http.timeout)
        # Both by a digest of the host and the token. GitHub bans those who go on asking while limited.
        self.quiet_until: dict[str, float] = {}
        self.answers: OrderedDict[tuple[str, URL], Answer] = OrderedDict()
        self._cached_bytes = 0

    def remember(self, key: tuple[str, URL], answer: Answer) -> None:
        """GitHub does not count a request whose answer has not changed."""
        if earlier := self.answers.pop(key, None):
            self._cached_bytes -= len(earlier.body) + 1000
        self.answers[key] = answer
        self._cached_bytes += len(answer.body) + 1000
        while self._cached_bytes > MAX_CACHED_BYTES:
            self._cached_bytes -= len(self.answers.popitem(last=False)[1].body) + 1000

    async def close(self) -> None:
        await self.http.close()
        await self.proxied.close()


class Api:
    """One host, as one token. Paths are already percent-encoded."""

    def __init__(self, connections: Connections, site: str, base: str, token: str, **headers: str) -> None:
        self._connections = connections
        self._site = site
        self._base = base
        self._token = token
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": "tallyworks", **headers}
        self._caller = hashlib.sha256(f"{base} {token}".encode()).hexdigest()

    async def call(self, method: str, path: str, /, **fields: object) -> Any:
        url = URL(self._base + path, encoded=True)
        return _parsed((await self._send(method, url, fields or None)).body)

    async def find(self, path: str) -> Any:
        """None if it is not there, or is hidden from the token."""
        try:
            return await self.call("GET", path)
        except HostError as error:
            if error.status != 404:
                raise
            return None

    async def all(self, path: str, **query: str) -> list[Any]:
        url = URL(self._base + path, encoded=True).with_query(per_page=PAGE_SIZE, **query)
        items: list[Any] = []
        while len(items) < MAX_ITEMS:
            answer = await self._send("GET", url, None)
            if not isinstance(page := _parsed(answer.body), list):
                raise _strange("is not a list")
            items += page
            if not page or answer.next_page is None:
                return items
            # Only the link's query is used: behind a proxy, a host may name itself by another address.
            url = url.with_query(answer.next_page.query)
        raise Refusal(common.ERROR_CODE_TOO_LARGE, f"{self._site} lists over {MAX_ITEMS:,}. Ask for fewer.")

    async def _send(self, method: str, url: URL, fields: object) -> Answer:
        connections = self._connections
        for _ in range(TRIES):
            await self._wait_out_limit()
            known = connections.answers.get((self._caller, url)) if method == "GET" else None
            response, body = await self._exchange(method, url, fields, known)
            status = response.status
            if known and status == 304:
                return known
            if status < 300:
                link = response.links.get("next")
                answer = Answer(body, response.headers.get("ETag", ""), URL(link["url"]) if link else None)
                if method == "GET" and answer.etag:
                    connections.remember((self._caller, url), answer)
                return answer
            moved = url.join(URL(response.headers.get("Location", ""), encoded=True))
            if (wait_s := _wait_s(status, response.headers, body)) is not None:
                connections.quiet_until[self._caller] = time.time() + wait_s
            elif (
                status in ((301, 302, 307) if method == "GET" else (307,)) and moved.origin() == url.origin()
            ):
                url = moved
            else:
                break
        raise self._limited() if wait_s is not None else self._failure(status, body)

    async def _wait_out_limit(self) -> None:
        wait_s = self._connections.quiet_until.get(self._caller, 0) - time.time()
        if wait_s > SHORT_WAIT_S:
            raise self._limited()
        await asyncio.sleep(wait_s)

    async def _exchange(
        self, method: str, url: URL, fields: object, known: Answer | None
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        connections, proxy = self._connections, outbound.proxy_for(self._base)
        if proxy:
            await outbound.check_url(connections.settings, self._base)
        headers = self._headers | ({"If-None-Match": known.etag} if known else {})
        try:
            async with (connections.proxied if proxy else connections.http).request(
                method, url, json=fields, headers=headers, proxy=proxy, allow_redirects=False
            ) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        raise _strange(f"is larger than {MAX_ANSWER_BYTES >> 20} MiB")
                return response, bytes(body)
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not chained: aiohttp's errors hold the request's headers.
            message = f"{self._site} does not answer ({type(error).__name__})."
            raise outbound.refusal_of(error) or Outage(common.ERROR_CODE_UNAVAILABLE, message) from None

    def _limited(self) -> Outage:
        until = datetime.fromtimestamp(self._connections.quiet_until[self._caller], UTC)
        message = f"{self._site} limits the token's requests until {until:%H:%M:%S} UTC."
        return Outage(common.ERROR_CODE_RATE_LIMITED, message)

    def _failure(self, status: int, body: bytes) -> Refusal:
        said = _said(body).replace(self._token, "[token]")[:500].rstrip(".")
        message = f"{self._site} answered {status}{said and f': {said}'}."
        if status >= 500:
            return Outage(common.ERROR_CODE_UNAVAILABLE, message)
        if status in (401, 404):
            message += f" If the token lacks access, save another: tallyworks key set {self._site}"
        return HostError(status, message)

"""The only requests that the catalog makes of a provider: for its model list, and to test a key."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import orjson
from yarl import URL

from tallyworks.catalog import lists, packaged
from tallyworks.core import outbound
from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Settings
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

DEADLINE_S = 45
MAX_BYTES = 20_000_000
MAX_MODELS = 10_000
MAX_PAGES = 500
ANTHROPIC_VERSION = "2023-06-01"
LIST_PATHS = {pb.DIALECT_ANTHROPIC: "/v1/models?limit=1000", pb.DIALECT_OLLAMA: "/api/tags"}


def _failed(message: str) -> Refusal:
    return Refusal(common.ERROR_CODE_UNAVAILABLE, message)


def _next_query(page: Any) -> dict[str, str]:
    """Only a link's query is followed, because the key must not go to another address."""
    if isinstance(page, list):
        return {}
    if page.get("has_more"):
        return {"after_id": str(page["last_id"])}
    return dict(URL((page.get("links") or {}).get("next") or "").query)


class Remote:
    def __init__(self, http: aiohttp.ClientSession, provider: pb.Provider, secret: str) -> None:
        self._http = http
        self._provider = provider
        self._secret = secret
        known = packaged.behind(provider)
        list_path = LIST_PATHS.get(provider.dialect) or (known and known.list_path) or "/models"
        self._list_url = URL(provider.url + list_path)
        self._check_url = URL(provider.url + known.key_check) if known and known.key_check else self._list_url

    async def _ask(self, url: URL, body: object = None, *, with_key: bool = True) -> Any:
        name = self._provider.name
        anthropic = self._provider.dialect == pb.DIALECT_ANTHROPIC
        headers = {"anthropic-version": ANTHROPIC_VERSION} if anthropic else {}
        if self._secret and with_key:
            headers |= (
                {"x-api-key": self._secret} if anthropic else {"Authorization": f"Bearer {self._secret}"}
            )
        request = self._http.request(
            "POST" if body else "GET", url, json=body, headers=headers, allow_redirects=False
        )
        async with request as response:
            # The body of an error may repeat the key, so it is never passed on.
            if response.status in (401, 403):
                cause = "rejected the key" if self._secret else "needs a key"
                message = f"{name} {cause}. Save a valid one with `tallyworks key set {name}`."
                raise Refusal(common.ERROR_CODE_KEY_REJECTED, message)
            if response.status != 200:
                raise _failed(f"{name} answered {url.path} with status {response.status}.")
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise _failed(f"{name} sent more than {MAX_BYTES // 1_000_000} MB for its model list.")
        return orjson.loads(content)

    async def models(self) -> list[pb.Model]:
        """The whole list, or a refusal: a part of it would make the rest look gone."""
        if self._provider.dialect == pb.DIALECT_OLLAMA:
            return await self._ollama_models()
        found: list[pb.Model] = []
        url = self._list_url
        for _ in range(MAX_PAGES):
            page = await self._ask(url)
            found += lists.read_page(page)
            self._check_size(len(found))
            if not (query := _next_query(page)):
                if not found:
                    raise _failed(f"{self._provider.name} listed no models at all.")
                return found
            url = url.update_query(query)
        raise _failed(f"The model list of {self._provider.name} does not end.")

    def _check_size(self, count: int) -> None:
        if count > MAX_MODELS:
            raise _failed(f"{self._provider.name} lists more than {MAX_MODELS} models.")

    async def _ollama_models(self) -> list[pb.Model]:
        names = [entry["name"] for entry in (await self._ask(self._list_url))["models"]]
        self._check_size(len(names))
        found = []
        for name in names:
            details = {}
            with suppress(Refusal):
                details = await self._ask(URL(f"{self._provider.url}/api/show"), {"model": name})
            found.append(lists.read_ollama(name, details))
        return [model for model in found if model]

    async def test_key(self) -> None:
        await self._ask(self._check_url)
        try:
            await self._ask(self._check_url, with_key=False)
        except Refusal as refusal:
            if refusal.code == common.ERROR_CODE_KEY_REJECTED:
                return
            raise
        message = f"{self._provider.name} lists its models without a key, so only a model call can test one."
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)


@asynccontextmanager
async def asking(settings: Settings, provider: pb.Provider, secret: str) -> AsyncIterator[Remote]:
    """Whatever goes wrong inside comes out as a `Refusal`."""
    name = provider.name
    if not provider.lists_models:
        message = f"{name} is not known to list its models, so only a model call can reach it."
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)
    try:
        async with (
            await outbound.session(settings, provider.url) as http,
            asyncio.timeout(DEADLINE_S),
        ):
            yield Remote(http, provider, secret)
    except TimeoutError:
        raise Refusal(common.ERROR_CODE_TIMEOUT, f"{name} did not finish within {DEADLINE_S} s.") from None
    except aiohttp.ClientError as error:
        raise outbound.refusal_of(error) or _failed(f"{name} does not answer at {provider.url}.") from None
    except lists.MALFORMED:
        raise _failed(f"What {name} sent is not a model list. Check its URL and dialect.") from None

"""Tests a git host's token, by asking the host whose it is."""

import aiohttp

from tallyworks.core import outbound
from tallyworks.core.errors import Refusal
from tallyworks.core.names import github_api
from tallyworks.core.settings import Settings
from tallyworks.v1 import common_pb2 as common

TIMEOUT = aiohttp.ClientTimeout(15)


async def test(settings: Settings, site: str, token: str) -> None:
    """A token is saved without its host's kind, so GitHub's, GitLab's and Gitea's paths are tried in turn."""
    for api in (github_api(site), f"{site}/api/v4", f"{site}/api/v1"):
        # Only a path that turns strangers away says anything about a token.
        if await _status(settings, f"{api}/user", "") not in (401, 403):
            continue
        status = await _status(settings, f"{api}/user", token)
        if status == 200:
            return
        if status == 401:
            message = f"{site} rejected the token. Save a valid one with `tallyworks key set {site}`."
            raise Refusal(common.ERROR_CODE_KEY_REJECTED, message)
    message = f"{site} does not say whose this token is, so only a clone can test it."
    raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)


async def _status(settings: Settings, url: str, token: str) -> int:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        async with (
            await outbound.session(settings, url, timeout=TIMEOUT) as http,
            http.get(url, headers=headers, allow_redirects=False) as response,
        ):
            return response.status
    except (aiohttp.ClientError, TimeoutError, UnicodeError) as error:
        silent = Refusal(common.ERROR_CODE_UNAVAILABLE, f"{url} does not answer.")
        raise outbound.refusal_of(error) or silent from None

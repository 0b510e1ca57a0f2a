"""Screens that ask about every project. Each of their queries can be quick, and the screen still slow."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial

from interfaces_sites import Case, Site
from playwright.async_api import Browser

from support.browser import Tab, chromium

# Each path, and a text that only its answers bring.
SCREENS = {"/": "Passed its gates", "/workspace/spend": "By person", "/projects/{projectId}/pulls": "Fix the"}


async def _visit(browser: Browser, path: str, site: Site) -> str:
    """From an empty cache, until no request is open."""
    tab = await Tab.open(browser, site.url)
    await tab.page.request.get(site.api.ask("mutation { createSignInLink }"))
    unanswered = set()
    tab.page.on("request", lambda request: unanswered.add(request))
    for end in ("requestfinished", "requestfailed"):
        tab.page.on(end, lambda request: unanswered.discard(request))
    await tab.page.goto(path.format(**site.facts))
    await tab.sees(SCREENS[path])
    while unanswered:
        await asyncio.sleep(0.01)
    await tab.page.context.close()
    return f"{len(tab.queries):,} queries"


@contextmanager
def cases() -> Iterator[list[list[Case]]]:
    with asyncio.Runner() as runner:
        opened = AsyncExitStack()
        browser = runner.run(opened.enter_async_context(chromium()))

        def visit(path: str, site: Site) -> str:
            return runner.run(_visit(browser, path, site))

        try:
            yield [[Case(f"screen {path}", partial(visit, path))] for path in SCREENS]
        finally:
            runner.run(opened.aclose())

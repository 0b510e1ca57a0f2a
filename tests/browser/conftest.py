import pytest

from support.browser import Tab, chromium
from support.workshop import start_services, workshop


@pytest.fixture(scope="module")
async def browser():
    async with chromium() as started:
        yield started


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_services(stack)


@pytest.fixture
async def shop(stack, gateway, tmp_path):
    async with workshop(stack, gateway, tmp_path) as opened:
        yield opened


@pytest.fixture
async def visit(browser, gateway):
    """Opens a tab, signed in as a person and at a path if they are given."""
    tabs = []

    async def open_tab(person=None, path=None, **options):
        tabs.append(tab := await Tab.open(browser, gateway.url, **options))
        if person:
            await tab.sign_in(person)
        if path:
            await tab.page.goto(path)
        return tab

    yield open_tab
    for tab in tabs:
        await tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []

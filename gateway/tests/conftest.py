import pytest

from support.gateway import start_gateway
from support.spend import new_project


@pytest.fixture(scope="module")
async def gateway(stack):
    await stack.start("catalog", "metering", "backlog")
    return await start_gateway(stack)


@pytest.fixture
async def owner(gateway):
    return await gateway.person()


@pytest.fixture
async def shop(owner):
    return await new_project(owner, "shop")

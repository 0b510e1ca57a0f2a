import pytest

from support.catalog import Workspace, serving_lists
from tallyworks.core.sealing import Vault


@pytest.fixture(scope="module")
async def stub(stack):
    await stack.start("catalog")
    return stack.client("catalog")


@pytest.fixture
def workspace(stack, stub, scope):
    return Workspace(stub, Vault(stack.settings), scope)


@pytest.fixture
async def lists():
    async with serving_lists() as lists:
        yield lists

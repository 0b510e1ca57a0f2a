import pytest

from support.chats import Room
from support.workshop import start_services, workshop


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_services(stack)


@pytest.fixture
async def bare(stack, gateway, tmp_path):
    """A workshop that has yet to be opened on a repository."""
    async with workshop(stack, gateway, tmp_path) as made:
        yield made


@pytest.fixture
async def shop(bare):
    return await bare.open()


@pytest.fixture
async def room(bare):
    return Room(await bare.open(budget="50"))

import pytest

from support.installation import installed


@pytest.fixture(scope="session")
def tallyworks():
    """One running installation for all tests that can share it. Each uses names of its own."""
    with installed() as installation:
        installation.up()
        yield installation


@pytest.fixture
def fresh():
    """An installation that has not been started."""
    with installed() as installation:
        yield installation

import pytest

from support.metering import Project
from tallyworks.scripted import Reply, ScriptedProvider


@pytest.fixture(scope="module")
def tuning():
    return {}


@pytest.fixture(scope="module")
async def services(stack, tuning):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ({"backoff_s": 0.01, "drain_s": 0.1} | tuning).items():
            patch.setenv(f"TALLYWORKS_METERING_{name.upper()}", str(value))
        await stack.start("catalog", "metering")
        yield stack


@pytest.fixture
async def provider():
    async with ScriptedProvider(lambda _: Reply("Hello to you.")) as provider:
        yield provider


@pytest.fixture
def project(services, scope, provider):
    return Project(services, scope, provider)

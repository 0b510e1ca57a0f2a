"""Fixtures that run services in the test's own process, on real PostgreSQL and NATS."""

import gc
import importlib
import os
import secrets
import shutil
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import asyncpg
import hypothesis
import pytest
from yarl import URL

from support import cluster as kubernetes
from support import podman as containers
from support import servers
from tallyworks.core.names import new_id
from tallyworks.core.rpc.client import Channel
from tallyworks.core.runtime import running
from tallyworks.core.settings import Settings
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Actor, Scope

SERVICES = ("execution", "broker", "backlog", "metering", "catalog")

# Left to choose, a broker might look for the container engine of whoever runs the tests.
os.environ["TALLYWORKS_SANDBOX"] = "bubblewrap"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Every module is loaded by now and stays, so the collector need not walk them again."""
    gc.freeze()


class Stack:
    """A new database and the settings of one installation. Tests start the services that they need."""

    def __init__(self, settings, cleanup):
        self.settings = settings
        self.cleanup = cleanup
        self.runtimes = {}

    async def start(self, *names):
        for name in names:
            start = importlib.import_module(f"tallyworks.{name}.service").start
            self.runtimes[name] = await self.cleanup.enter_async_context(running(name, self.settings, start))

    def client(self, name):
        channel = Channel(self.settings, name)
        self.cleanup.push_async_callback(channel.close)
        file = "catalog_service" if name == "catalog" else name
        contract = importlib.import_module(f"tallyworks.v1.{file}_pb2_grpc")
        return getattr(contract, f"{name.title()}ServiceStub")(channel)


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def podman():
    with containers.serving() as service:
        yield service


@pytest.fixture(scope="session")
def cluster():
    with kubernetes.control_plane() as started:
        yield started


@pytest.fixture(scope="session")
def pods(cluster):
    """A release's namespace for sandboxes, with a node."""
    namespace = cluster.install("boxes")
    with cluster.node(namespace) as folder:
        yield kubernetes.Pods(namespace, folder, cluster.kubeconfig_of("boxes", "tw-broker"))


@pytest.fixture(scope="module")
def nats_url():
    with servers.nats() as url:
        yield url


@pytest.fixture(scope="module")
async def stack(postgres_url, nats_url):
    database = f"test_{secrets.token_hex(6)}"
    admin = await asyncpg.connect(postgres_url)
    await admin.execute(f"CREATE DATABASE {database}")
    await admin.close()
    # pytest's own folders have paths too long for a socket.
    folder = Path(tempfile.mkdtemp(prefix="tallyworks-"))
    settings = Settings(
        database_url=str(URL(postgres_url).with_path(database, keep_query=True)),
        nats_url=nats_url,
        service_token=secrets.token_hex(16),
        master_key=secrets.token_hex(16),
        installation_id=new_id(),
        data_dir=folder,
        local=True,
        **{f"{name}_address": f"unix:{folder}/{name}.sock" for name in SERVICES},
    )
    async with AsyncExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder)
        yield Stack(settings, cleanup)


@pytest.fixture
def scope():
    return new_scope()


def new_scope():
    """The owner of a new workspace, so that tests which share a stack do not meet."""
    owner = new_id()
    return Scope(workspace_id=new_id(), payer_id=owner, actor=Actor(kind=ACTOR_KIND_USER, id=owner))

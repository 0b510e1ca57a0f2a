"""The contract suite runs once for each of BACKENDS. Tests that hold for one back end name it."""

from functools import partial

import pytest

from support.fixtures import new_scope
from support.sandboxes import Box, BrokerProcess
from tallyworks.backlog.projects import projects
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import Project

BACKENDS = ["bubblewrap", "podman"]


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def variables(backend, request):
    return request.getfixturevalue("podman").variables if backend == "podman" else {}


@pytest.fixture(scope="module")
async def backlog(stack):
    await stack.start("backlog")


@pytest.fixture(scope="module")
async def process(stack, backlog, variables):
    async with BrokerProcess(stack.settings, **variables) as process:
        yield process


@pytest.fixture(scope="module")
def store_project(stack, process):
    """Stores it directly, so that a test can also store what the backlog would refuse."""

    async def store(scope, **fields):
        project = Project(
            id=scope.project_id, workspace_id=scope.workspace_id, name=scope.project_id, **fields
        )
        await projects.save(stack.runtimes["backlog"].db, project)

    return store


@pytest.fixture(scope="module")
def open_project(store_project):
    async def open_project():
        scope = new_scope()
        scope.project_id = new_id()
        await store_project(scope)
        return scope

    return open_project


@pytest.fixture
def decide(store_project, scope):
    scope.project_id = new_id()
    return partial(store_project, scope)


@pytest.fixture
async def new_box(stack, scope, decide):
    await decide()
    made = []

    def new_box(name="one", kind=pb.SANDBOX_KIND_TASK):
        made.append(
            Box(
                stack.client("broker"),
                scope,
                pb.SandboxRef(project_id=scope.project_id, kind=kind, name=name),
            )
        )
        return made[-1]

    yield new_box
    for box in made:
        await box.remove()


@pytest.fixture
async def box(new_box):
    box = new_box()
    await box.start()
    return box

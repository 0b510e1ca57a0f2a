"""The contract suite runs once for each entry of BACKENDS. Tests that hold for one back end name it."""

import pytest

from support.sandboxes import Box, BrokerProcess
from tallyworks.backlog.projects import projects
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import Project

# The variables that choose each back end.
BACKENDS = {"bubblewrap": {}}


@pytest.fixture(scope="module", params=BACKENDS)
def variables(request):
    return BACKENDS[request.param]


@pytest.fixture(scope="module")
async def process(stack, variables):
    async with BrokerProcess(stack.settings, **variables) as process:
        await stack.start("backlog")
        yield process


@pytest.fixture
def decide(stack, process, scope):
    """Stores the project directly, so that a test can also store what the backlog would refuse."""
    scope.project_id = new_id()

    async def decide(**fields):
        project = Project(
            id=scope.project_id, workspace_id=scope.workspace_id, name=scope.project_id, **fields
        )
        await projects.save(stack.runtimes["backlog"].db, project)

    return decide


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

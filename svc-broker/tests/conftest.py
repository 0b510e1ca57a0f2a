"""The contract suite runs once for each of BACKENDS. Tests that hold for one back end name it."""

import os
import re
from functools import partial

import pytest

from support.fixtures import new_scope
from support.gateway import start_gateway
from support.repositories import Repository
from support.runners import RunnerProcess
from support.sandboxes import Box, BrokerProcess
from tallyworks.backlog.projects import projects
from tallyworks.core.names import RUNNER, new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import Project

BACKENDS = ["bubblewrap", "podman", "runner", *["kubernetes"] * bool(os.environ.get("CLUSTER_FULL"))]
NOT_FOR_PODS = {
    "package_cache": "Each pod has a cache of its own",
    "a_restart_keeps": "A pod's processes outlive the broker",
    "too_much_memory|egress": "The stand-in for a node has no cgroups and no network",
}


@pytest.fixture(autouse=True)
def _skip_for_pods(request):
    for pattern, reason in NOT_FOR_PODS.items():
        if "[kubernetes" in request.node.name and re.search(pattern, request.node.name):
            pytest.skip(reason)


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def variables(backend, request):
    if backend == "runner":
        # The broker itself then has no way to start a sandbox.
        return {"TALLYWORKS_BWRAP": "false"}
    if backend == "kubernetes":
        return request.getfixturevalue("pods").variables()
    return request.getfixturevalue("podman").variables if backend == "podman" else {}


@pytest.fixture(scope="module")
async def store_project(stack):
    """Stores it directly, so that a test can also store what the backlog would refuse."""
    await stack.start("backlog")

    async def store(scope, **fields):
        project = Project(
            id=scope.project_id, workspace_id=scope.workspace_id, name=scope.project_id, **fields
        )
        await projects.save(stack.runtimes["backlog"].db, project)

    return store


@pytest.fixture(scope="module")
async def process(stack, store_project, variables):
    async with BrokerProcess(stack.settings, **variables) as process:
        yield process


@pytest.fixture(scope="module")
async def runner(backend, stack, process, store_project, tmp_path_factory):
    """None for the other back ends. A runner serves one project, which a module's tests share."""
    if backend != "runner":
        yield None
        return
    gateway, folder = await start_gateway(stack), tmp_path_factory.mktemp("runner")
    owner, scope = await gateway.person(), new_scope()
    scope.workspace_id, scope.project_id = owner.workspace_id, new_id()
    await store_project(scope, repository=RUNNER)
    path = Repository.make(folder / "repository").path
    async with RunnerProcess(
        owner, gateway.url, scope.project_id, folder / "home", "--path", path
    ) as started:
        started.scope = scope
        yield started


@pytest.fixture(scope="module")
def enter_project(process, runner, store_project):
    """Puts a scope in a project of this back end. Returns what stores the project's decision."""

    def enter(scope):
        if runner:
            scope.CopyFrom(runner.scope)
        else:
            scope.project_id = new_id()
        return partial(store_project, scope, repository=RUNNER if runner else "")

    return enter


@pytest.fixture
def decide(enter_project, scope):
    return enter_project(scope)


@pytest.fixture
async def new_box(stack, scope, decide, runner):
    await decide()
    made = []

    def new_box(name="one", kind=pb.SANDBOX_KIND_TICKET):
        ref = pb.SandboxRef(project_id=scope.project_id, kind=kind, name=name)
        made.append(Box(stack.client("broker"), scope, ref, new_id() if runner else ""))
        return made[-1]

    yield new_box
    for box in made:
        await box.remove()


@pytest.fixture
async def box(new_box):
    box = new_box()
    await box.start()
    return box

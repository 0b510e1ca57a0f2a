"""Projects."""

import asyncio
from typing import Annotated

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.gateway.access import MAINTAINER, VIEWER, InProject, InWorkspace, SignedIn
from tallyworks.gateway.api.fields import Money, about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectScope, WorkspaceScope
from tallyworks.gateway.context import Context, Gateway
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ProjectIds


@strawberry.type(description="Bash scripts that run in a sandbox, at the repository's root.")
class Commands:
    setup: str = about("Installs dependencies, with network access. Empty for none.")
    test: str = about("Runs the tests. Empty for none.")


@strawberry.type(description="A repository to work on, with its own budget.")
class Project:
    id: strawberry.ID
    name: str = about("Unique in its workspace, in any case.")
    repository: str | None = about("An absolute path, a URL, or `kept` if the platform keeps it.")
    made_by_run: bool = about("Whether each run brings its own allowance.")
    commands: Commands = about("What a person typed, or else what was detected.")
    manual_promotion: bool = about("Whether agents only propose stories, and a person promotes them.")
    language: str | None = about("What its artifacts are written in. Null means that of the idea.")
    created_at: Timestamp = about("When it was created.")

    agent_network = strawberry.field(
        lambda root: root.sandbox.network == pb.NETWORK_EGRESS,
        graphql_type=bool,
        description="Whether agents' commands can reach the network.",
    )


@query(Project, InProject(VIEWER))
async def project(gateway: Gateway, scope: ProjectScope) -> pb.Project:
    """One project."""
    return await gateway.backlog.GetProject(pb.GetProjectRequest(scope=scope))


@query(Connection[Project], SignedIn())
async def projects(
    context: Context,
    scope: WorkspaceScope,
    page: Paging,
    name: str | None = None,
    repository: str | None = None,
    waiting: Annotated[
        bool,
        strawberry.argument(
            "Only those with a decision to make, a ticket under way or a budget's notice. "
            "A page can then be short, or empty, and not the last."
        ),
    ] = False,
) -> Connection[Project]:
    """The projects that you may see, oldest first. A name matches in any case."""
    request = pb.ListProjectsRequest(scope=scope, page=page, name=name, repository=repository)
    gateway = context.gateway
    found = await context.visible_projects(request)
    if not waiting:
        return connection(found.projects, found.next_cursor)
    among = ProjectIds(ids=[each.id for each in found.projects])
    services = (gateway.backlog, gateway.execution, gateway.metering)
    answers = await asyncio.gather(*(service.FindWaiting(among) for service in services))
    kept = {project_id for answer in answers for project_id in answer.ids}
    return connection([each for each in found.projects if each.id in kept], found.next_cursor)


@mutation(Project, InWorkspace(MAINTAINER))
async def create_project(
    context: Context,
    scope: WorkspaceScope,
    name: str,
    repository: str = "",
    budget_usd: Money | None = None,
    made_by_run: bool = False,
) -> pb.Project:
    """Creates a project with a blocking budget, of US$ 20 unless one is given."""
    if repository:
        await context.check_repository(repository)
    request = pb.CreateProjectRequest(
        scope=scope, name=name, repository=repository, budget_micros=budget_usd, made_by_run=made_by_run
    )
    return await context.gateway.backlog.CreateProject(request)


@mutation(Project, InProject(MAINTAINER))
async def update_project(
    context: Context,
    scope: ProjectScope,
    repository: str | None = None,
    setup: str | None = None,
    test: str | None = None,
    image: str = "",
    agent_network: bool | None = None,
    language: str | None = None,
    manual_promotion: bool | None = None,
) -> pb.Project:
    """Changes what is given. A typed command replaces the detected one, and an empty one means none."""
    if repository:
        await context.check_repository(repository)
    networks = {None: pb.NETWORK_UNSPECIFIED, False: pb.NETWORK_NONE, True: pb.NETWORK_EGRESS}
    request = pb.UpdateProjectRequest(
        scope=scope,
        repository=repository,
        language=language,
        manual_promotion=manual_promotion,
        typed=pb.Commands(setup=setup, test=test),
        sandbox=pb.SandboxSpec(image=image, network=networks[agent_network]),
    )
    return await context.gateway.backlog.UpdateProject(request)

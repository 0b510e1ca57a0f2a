"""Projects."""

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.gateway.access import MAINTAINER, VIEWER, InProject, InWorkspace, SignedIn
from tallyworks.gateway.api.fields import Connection, Info, Money, about, connection, field, optional, page
from tallyworks.v1 import backlog_pb2 as pb


@strawberry.type(description="Bash scripts that run in a sandbox, at the repository's root.")
class Commands:
    setup: str = about("Installs dependencies, with network access. Empty for none.")
    test: str = about("Runs the tests. Empty for none.")


@strawberry.type(description="A repository to work on, with its own budget.")
class Project:
    id: strawberry.ID
    name: str = about("Unique in its workspace, in any case.")
    repository = optional("repository", str, "An absolute path, a URL, or `kept` if the platform keeps it.")
    made_by_run: bool = about("Whether each run brings its own allowance.")
    commands: Commands = about("What a person typed, or else what was detected.")
    manual_promotion: bool = about("Whether agents only propose stories, and a person promotes them.")
    language = optional("language", str, "What its artifacts are written in. Null means that of the idea.")
    created_at: Timestamp = about("When it was created.")

    agent_network = strawberry.field(
        lambda root: root.sandbox.network == pb.NETWORK_EGRESS,
        graphql_type=bool,
        description="Whether agents' commands can reach the network.",
    )


@field(Project, InProject(VIEWER))
async def project(info: Info, project_id: strawberry.ID) -> pb.Project:
    """One project."""
    request = pb.GetProjectRequest(scope=info.context.scope(project_id))
    return await info.context.gateway.backlog.GetProject(request)


@field(Connection[Project], SignedIn())
async def projects(
    info: Info,
    name: str | None = None,
    repository: str | None = None,
    first: int = 50,
    after: str | None = None,
) -> Connection[Project]:
    """The projects that you may see, oldest first. A name matches in any case."""
    request = pb.ListProjectsRequest(
        scope=info.context.scope(), page=page(first, after), name=name, repository=repository
    )
    person = info.context.person
    if not person.role_in(""):
        request.ids.extend(filter(person.role_in, {*person.roles, person.credential.project_id}))
        if not request.ids:
            return connection([], "")
    found = await info.context.gateway.backlog.ListProjects(request)
    return connection(found.projects, found.next_cursor)


@field(Project, InWorkspace(MAINTAINER))
async def create_project(
    info: Info, name: str, repository: str = "", budget_usd: Money | None = None, made_by_run: bool = False
) -> pb.Project:
    """Creates a project with a blocking budget, of US$ 20 unless one is given."""
    if repository:
        await info.context.check_repository(repository)
    request = pb.CreateProjectRequest(
        scope=info.context.scope(),
        name=name,
        repository=repository,
        budget_micros=budget_usd,
        made_by_run=made_by_run,
    )
    return await info.context.gateway.backlog.CreateProject(request)


@field(Project, InProject(MAINTAINER))
async def update_project(
    info: Info,
    project_id: strawberry.ID,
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
        await info.context.check_repository(repository)
    networks = {None: pb.NETWORK_UNSPECIFIED, False: pb.NETWORK_NONE, True: pb.NETWORK_EGRESS}
    request = pb.UpdateProjectRequest(
        scope=info.context.scope(project_id),
        repository=repository,
        language=language,
        manual_promotion=manual_promotion,
        typed=pb.Commands(setup=setup, test=test),
        sandbox=pb.SandboxSpec(image=image, network=networks[agent_network]),
    )
    return await info.context.gateway.backlog.UpdateProject(request)


QUERIES = [project, projects]
MUTATIONS = [create_project, update_project]

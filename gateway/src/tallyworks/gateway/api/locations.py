"""Where a project lives, its runner, and the terminals that were opened in it."""

import enum as enums
from typing import Annotated, Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.core.names import KEPT, RUNNER
from tallyworks.gateway import runners, terminals
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, Anyone, InPerson, InProject, InWorkspace
from tallyworks.gateway.api.accounts import Credential
from tallyworks.gateway.api.fields import Count, about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectId, ProjectScope, WorkspaceScope
from tallyworks.gateway.context import Context, Gateway
from tallyworks.v1 import accounts_pb2
from tallyworks.v1 import runner_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest

MirrorState: Any = enum(pb.MirrorState, "How the latest copy to a mirror folder ended.")
FolderPath = Annotated[str, argument("An absolute path.")]


@strawberry.enum(description="Where a project's repository lives.")
class LocationKind(enums.Enum):
    KEPT = strawberry.enum_value("kept", description="The platform keeps it.")
    MOUNTED = strawberry.enum_value("mounted", description="In a folder on the platform's machine.")
    REMOTE = strawberry.enum_value("remote", description="On a git host.")
    RUNNER = strawberry.enum_value(
        "runner", description="On a person's machine, where its sandboxes run too."
    )


@strawberry.type(description="The latest copy of the project's files to its mirror folder.")
class MirrorRound:
    state: MirrorState = about("How it ended.")
    files: int = about("How many files it wrote. Those that were already right do not count.")
    reason: str | None = about("Why it failed.")
    ended_at: Timestamp | None = about("When it ended.")


@strawberry.type(description="The machine on which a project lives.")
class Runner:
    connected: bool = about("Whether it answers now. Work waits while it does not.")
    machine: str | None = about("Its name. Null until one has connected.")
    account_id: strawberry.ID | None = about("The person whose machine it is.")
    path: str | None = about("The repository's folder, as the runner confirmed it.")
    notice: str | None = about("What a person should know about its sandboxes.")
    mirror: str | None = about("The folder there to which each commit's files are copied.")
    last_round: MirrorRound = about("The latest of those copies.")


@strawberry.type(description="Where a project's repository lives. `updateProject` changes it.")
class Location:
    kind: LocationKind = about("Which sort of place it is.")
    runner: Runner | None = about("Only for a project that lives on a runner.")


@strawberry.type(description="A folder within the one that is listed.")
class Subfolder:
    path: str = about("Absolute.")
    is_repository: bool = about("Whether it is the top of a git repository.")


@strawberry.type(description="A folder, for picking one.")
class Folder:
    path: str = about("Absolute, with links followed.")
    parent: str | None = about("Null at the top of what may be listed.")
    exists: bool = about("A project may name a mounted folder that does not exist yet.")
    is_repository: bool = about("Whether it is the top of a git repository.")
    folders: list[Subfolder] = about("At most 1,000, by name, without hidden ones and links.")
    cut: bool = about("Whether it has more than that.")


@strawberry.type(description="One use of the terminal.")
class TerminalSession:
    id: strawberry.ID
    person: str = about("The name of who opened it.")
    opened_at: Timestamp = about("When it was opened.")
    closed_at: Timestamp | None = about("Null while it is open, or if the gateway died meanwhile.")


@query(Location | None, InProject(VIEWER))
async def location(gateway: Gateway, scope: ProjectScope) -> Location | None:
    """Where the project's repository lives. Null if it has none."""
    repository = (await gateway.backlog.GetProject(GetProjectRequest(scope=scope))).repository
    if repository == RUNNER:
        runner: Any = await gateway.locations.GetRunner(pb.RunnerRequest(scope=scope))
        return Location(kind=LocationKind.RUNNER, runner=runner)
    if repository == KEPT:
        return Location(kind=LocationKind.KEPT, runner=None)
    kind = LocationKind.MOUNTED if repository.startswith(("/", "file:")) else LocationKind.REMOTE
    return Location(kind=kind, runner=None) if repository else None


@query(Folder, InWorkspace(MAINTAINER))
async def mounted_folder(context: Context, scope: WorkspaceScope, path: FolderPath = "") -> pb.Folder:
    """A folder under the operator's base, which is the default. Without one, a local owner may list any."""
    if not context.gateway.settings.mount_base:
        await context.check_address("/")
    return await context.gateway.locations.ListFolders(pb.FolderRequest(scope=scope, path=path))


@query(Folder, InProject(DEVELOPER))
async def runner_folder(gateway: Gateway, scope: ProjectScope, path: FolderPath = "") -> pb.Folder:
    """A folder on your own runner, at or below the one that it was told to show, which is the default."""
    return await gateway.locations.ListFolders(pb.FolderRequest(scope=scope, path=path))


@query(Connection[TerminalSession], InProject(MAINTAINER))
async def terminal_sessions(
    gateway: Gateway, page: Paging, project_id: ProjectId
) -> Connection[TerminalSession]:
    """Who has opened a terminal in the project's sandbox, oldest first."""
    table = terminals.sessions
    found = await table.page(gateway.db, page, table.c.project_id == project_id)
    return connection(*found)


@mutation(Runner, InProject(DEVELOPER))
async def choose_runner_folder(gateway: Gateway, scope: ProjectScope, path: FolderPath) -> pb.Runner:
    """Makes a repository on your own runner the project's, once the runner has confirmed it."""
    return await gateway.locations.ChooseFolder(pb.FolderRequest(scope=scope, path=path))


@mutation(Runner, InProject(MAINTAINER))
async def set_mirror_folder(gateway: Gateway, scope: ProjectScope, path: FolderPath) -> pb.Runner:
    """Names the folder to which the runner copies each commit's files, if it was started with it.

    An empty path means none.
    """
    return await gateway.locations.SetMirror(pb.FolderRequest(scope=scope, path=path))


@mutation(bool, InProject(MAINTAINER))
async def release_runner(gateway: Gateway, scope: ProjectScope) -> bool:
    """Forgets the project's machine and its folders, so that another runner can take the project."""
    await gateway.locations.ReleaseRunner(pb.RunnerRequest(scope=scope))
    return True


@mutation(Credential, InPerson())
async def register_device_key(
    context: Context,
    machine: Annotated[str, argument("The machine's name.")],
    public_key: Annotated[str, argument("An Ed25519 key's DER SubjectPublicKeyInfo, in base64.")],
) -> accounts_pb2.Credential:
    """Registers a machine's key in place of its old one. `revokeToken` ends it, and its runners."""
    key = await runners.register(
        context.gateway.db, context.person, machine, runners.parse_public_key(public_key)
    )
    context.gateway.forget_people()
    return key


@mutation(str, InProject(DEVELOPER))
async def create_runner_permit(context: Context, project_id: ProjectId) -> str:
    """A permit that opens one runner's connection within 60 s. The connection ends with this credential."""
    return await runners.issue(context.gateway.db, context.person.credential.id, project_id)


@mutation(str, Anyone())
async def sign_for_runner_permit(
    context: Context,
    project_id: ProjectId,
    key_id: Annotated[strawberry.ID, argument("The device key.")],
    signed_at: Annotated[Count, argument("Seconds since 1970, within 30 of the gateway's clock.")],
    nonce: Annotated[str, argument("New for each signature.")],
    signature: Annotated[str, argument("In base64.")],
) -> str:
    """The same permit, for a device key.

    It signs five lines: `tallyworks runner permit`, its id, the project's id, the time and the nonce.
    """
    await runners.verify(context.gateway.db, key_id, project_id, signed_at, nonce, signature)
    context.person = await runners.admitted(context.gateway.db, key_id, project_id)
    await context.check_project(project_id)
    return await runners.issue(context.gateway.db, key_id, project_id)

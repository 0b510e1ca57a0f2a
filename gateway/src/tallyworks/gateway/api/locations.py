"""Where a project lives, its runner, and the terminals that were opened in it."""

import enum as enums
from typing import Annotated, Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.core.names import KEPT, RUNNER
from tallyworks.gateway import runners, terminals
from tallyworks.gateway.access import (
    DEVELOPER,
    MAINTAINER,
    VIEWER,
    Anyone,
    InPerson,
    InProject,
    InWorkspace,
)
from tallyworks.gateway.api.accounts import Credential
from tallyworks.gateway.api.fields import (
    Connection,
    Count,
    First,
    Info,
    ProjectId,
    about,
    connection,
    enum,
    field,
    optional,
    page,
)
from tallyworks.v1 import accounts_pb2
from tallyworks.v1 import runner_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest

MirrorState: Any = enum(pb.MirrorState.DESCRIPTOR, "How the latest copy to a mirror folder ended.")
FolderPath = Annotated[str, argument("An absolute path.")]


@strawberry.enum(description="Where a project's repository lives.")
class LocationKind(enums.Enum):
    MANAGED = strawberry.enum_value("managed", description="The platform keeps it.")
    MOUNTED = strawberry.enum_value("mounted", description="In a folder on the platform's machine.")
    REMOTE = strawberry.enum_value("remote", description="On a git host.")
    RUNNER = strawberry.enum_value(
        "runner", description="On a person's machine, where its sandboxes run too."
    )


@strawberry.type(description="The latest copy of the project's files to its mirror folder.")
class MirrorRound:
    state: MirrorState = about("How it ended.")
    files: int = about("How many files it wrote. Those that were already right do not count.")
    reason = optional("reason", str, "Why it failed.")
    ended_at = optional("ended_at", Timestamp, "When it ended.")


@strawberry.type(description="The machine on which a project lives.")
class Runner:
    connected: bool = about("Whether it answers now. Work waits while it does not.")
    machine = optional("machine", str, "Its name. Null until one has connected.")
    account_id = optional("account_id", strawberry.ID, "The person whose machine it is.")
    path = optional("path", str, "The repository's folder, as the runner confirmed it.")
    notice = optional("notice", str, "What a person should know about its sandboxes.")
    mirror = optional("mirror", str, "The folder there to which each commit's files are copied.")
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
    parent = optional("parent", str, "Null at the top of what may be listed.")
    exists: bool = about("A project may name a mounted folder that does not exist yet.")
    is_repository: bool = about("Whether it is the top of a git repository.")
    folders: list[Subfolder] = about("At most 1,000, by name, without hidden ones and links.")
    truncated: bool = about("Whether it has more than that.")


@strawberry.type(description="One use of the terminal.")
class TerminalSession:
    id: strawberry.ID
    person: str = about("The name of who opened it.")
    opened_at: Timestamp = about("When it was opened.")
    closed_at = optional("closed_at", Timestamp, "Null while it is open, or if the gateway died meanwhile.")


@field(Location | None, InProject(VIEWER))
async def location(info: Info, project_id: ProjectId) -> Location | None:
    """Where the project's repository lives. Null if it has none."""
    gateway, scope = info.context.gateway, info.context.scope(project_id)
    repository = (await gateway.backlog.GetProject(GetProjectRequest(scope=scope))).repository
    if repository == RUNNER:
        runner: Any = await gateway.locations.GetRunner(pb.RunnerRequest(scope=scope))
        return Location(kind=LocationKind.RUNNER, runner=runner)
    if repository == KEPT:
        return Location(kind=LocationKind.MANAGED, runner=None)
    kind = LocationKind.MOUNTED if repository.startswith(("/", "file:")) else LocationKind.REMOTE
    return Location(kind=kind, runner=None) if repository else None


@field(Folder, InWorkspace(MAINTAINER))
async def mounted_folder(info: Info, path: FolderPath = "") -> pb.Folder:
    """A folder under the operator's base, which is the default. Without one, a local owner may list any."""
    if not info.context.gateway.settings.mount_base:
        await info.context.check_address("/")
    request = pb.FolderRequest(scope=info.context.scope(), path=path)
    return await info.context.gateway.locations.ListFolders(request)


@field(Folder, InProject(DEVELOPER))
async def runner_folder(info: Info, project_id: ProjectId, path: FolderPath = "") -> pb.Folder:
    """A folder on your own runner, at or below the one that it was told to show, which is the default."""
    request = pb.FolderRequest(scope=info.context.scope(project_id), path=path)
    return await info.context.gateway.locations.ListFolders(request)


@field(Connection[TerminalSession], InProject(MAINTAINER))
async def terminal_sessions(
    info: Info, project_id: ProjectId, first: First = 50, after: str | None = None
) -> Connection[TerminalSession]:
    """Who has opened a terminal in the project's sandbox, oldest first."""
    table = terminals.sessions
    found = await table.page(info.context.gateway.db, page(first, after), table.c.project_id == project_id)
    return connection(*found)


@field(Runner, InProject(DEVELOPER))
async def choose_runner_folder(info: Info, project_id: ProjectId, path: FolderPath) -> pb.Runner:
    """Makes a repository on your own runner the project's, once the runner has confirmed it."""
    request = pb.FolderRequest(scope=info.context.scope(project_id), path=path)
    return await info.context.gateway.locations.ChooseFolder(request)


@field(Runner, InProject(MAINTAINER))
async def set_mirror_folder(info: Info, project_id: ProjectId, path: FolderPath) -> pb.Runner:
    """Names the folder to which the runner copies each commit's files, if it was started with it.

    An empty path means none.
    """
    request = pb.FolderRequest(scope=info.context.scope(project_id), path=path)
    return await info.context.gateway.locations.SetMirror(request)


@field(bool, InProject(MAINTAINER))
async def release_runner(info: Info, project_id: ProjectId) -> bool:
    """Forgets the project's machine and its folders, so that another runner can take the project."""
    await info.context.gateway.locations.ReleaseRunner(pb.RunnerRequest(scope=info.context.scope(project_id)))
    return True


@field(Credential, InPerson())
async def register_device_key(
    info: Info,
    machine: Annotated[str, argument("The machine's name.")],
    public_key: Annotated[str, argument("An Ed25519 key's DER SubjectPublicKeyInfo, in base64.")],
) -> accounts_pb2.Credential:
    """Registers a machine's key in place of its old one. `revokeToken` ends it, and its runners."""
    context = info.context
    key = await runners.register(
        context.gateway.db, context.person, machine, runners.parse_public_key(public_key)
    )
    context.gateway.forget_people()
    return key


@field(str, InProject(DEVELOPER))
async def create_runner_ticket(info: Info, project_id: ProjectId) -> str:
    """A ticket that opens one runner's connection within 60 s. The connection ends with this credential."""
    return await runners.issue(info.context.gateway.db, info.context.person.credential.id, project_id)


@field(str, Anyone())
async def sign_for_runner_ticket(
    info: Info,
    project_id: ProjectId,
    key_id: Annotated[strawberry.ID, argument("The device key.")],
    signed_at: Annotated[Count, argument("Seconds since 1970, within 30 of the gateway's clock.")],
    nonce: Annotated[str, argument("New for each signature.")],
    signature: Annotated[str, argument("In base64.")],
) -> str:
    """The same ticket, for a device key.

    It signs five lines: `tallyworks runner ticket`, its id, the project's id, the time and the nonce.
    """
    context = info.context
    await runners.verify(context.gateway.db, key_id, project_id, signed_at, nonce, signature)
    context.person = await runners.admitted(context.gateway.db, key_id, project_id)
    await context.check_project(project_id)
    return await runners.issue(context.gateway.db, key_id, project_id)


QUERIES = [location, mounted_folder, runner_folder, terminal_sessions]
MUTATIONS = [
    choose_runner_folder,
    set_mirror_folder,
    release_runner,
    register_device_key,
    create_runner_ticket,
    sign_for_runner_ticket,
]

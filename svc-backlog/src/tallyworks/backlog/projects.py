"""Projects."""

from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa

from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal, invalid
from tallyworks.core.folders import below
from tallyworks.core.money import MICROS_PER_USD
from tallyworks.core.names import RUNNER, new_id, path_name
from tallyworks.core.outbound import check_url
from tallyworks.core.records import Records, now
from tallyworks.core.settings import Settings
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.metering_pb2 import BUDGET_KIND_PROJECT, BudgetSubject, SetBudgetRequest
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

DEFAULT_BUDGET_MICROS = 20 * MICROS_PER_USD

projects = Records(pb.Project, "projects", columns="workspace_id name repository")
# Each condition is that of an index.
_WAITING = sa.text("""
    SELECT id FROM unnest(CAST(:ids AS text[])) id WHERE id IN (
        SELECT project_id FROM questions WHERE answer IS NULL
        UNION SELECT project_id FROM stories WHERE proposed AND NOT archived
        UNION SELECT project_id FROM tickets WHERE run_id <> '' AND state <> 'done'
    )
""")


async def check_repository(settings: Settings, repository: str) -> None:
    """Refuses what git would read as an option or a helper program, and what would leak a secret."""
    if repository in ("", RUNNER):
        return
    url, local = urlsplit(repository), settings.local
    if url.scheme == "file" or PurePosixPath(repository).is_absolute():
        problem = (
            "" if local else "This installation does not allow repositories on its own disk. Give a URL."
        )
        if not local and settings.mount_base and not url.scheme:
            problem = ""
            below(repository, settings.mount_base)
        folder = Path((unquote(url.path) if url.scheme else repository).replace("\0", "")).resolve()
        if any(folder.is_relative_to(own.resolve()) for own in (settings.kept_dir, settings.mirrors_dir)):
            problem = "That folder is the platform's own. Clone the repository, and name the clone."
    elif url.scheme in ("http", "https"):
        problem = "Remove the credentials from the repository's URL." if url.username else ""
    elif url.scheme == "ssh" or repository.startswith("git@"):
        problem = "" if local else "This installation has no SSH identity. Give an https URL."
    else:
        problem = "A repository is an absolute path, or an http, https or ssh URL."
    if problem:
        raise invalid(problem)
    if not repository.startswith("/"):
        await check_url(settings, repository)


async def create(db: Database, metering: MeteringServiceStub, request: pb.CreateProjectRequest) -> pb.Project:
    project_id = new_id()
    project = pb.Project(
        id=project_id,
        workspace_id=request.scope.workspace_id,
        name=request.name.strip(),
        folder=path_name(request.name, project_id),
        repository=request.repository,
        made_by_run=request.made_by_run,
        created_at=now(),
    )
    budget = SetBudgetRequest(
        scope=request.scope,
        subject=BudgetSubject(kind=BUDGET_KIND_PROJECT, id=project_id),
        limit_micros=request.budget_micros if request.HasField("budget_micros") else DEFAULT_BUDGET_MICROS,
    )
    budget.scope.project_id = project_id
    async with db.transaction() as tx:
        if not await projects.add(tx, project):
            message = f"There is already a project named {project.name!r}. Choose another name."
            raise Refusal(common.ERROR_CODE_ALREADY_EXISTS, message)
        # Before the commit, so that no project ever exists without its budget.
        await metering.SetBudget(budget, timeout=10)
    return project


async def get(db: Queries, scope: common.Scope, *, lock: bool = False) -> pb.Project:
    return await projects.get(
        db, projects.c.id == scope.project_id, projects.c.workspace_id == scope.workspace_id, lock=lock
    )


async def search(db: Database, request: pb.ListProjectsRequest) -> pb.ListProjectsResponse:
    where = [projects.c.workspace_id == request.scope.workspace_id]
    if request.ids:
        where.append(projects.c.id.in_(list(request.ids)))
    if request.HasField("name"):
        where.append(sa.func.lower(projects.c.name) == sa.func.lower(request.name.strip()))
    if request.HasField("repository"):
        where.append(projects.c.repository == request.repository)
    found, next_cursor = await projects.page(db, request.page, *where)
    return pb.ListProjectsResponse(projects=found, next_cursor=next_cursor)


async def waiting(db: Database, among: common.ProjectIds) -> common.ProjectIds:
    return common.ProjectIds(ids=(await db.execute(_WAITING, {"ids": list(among.ids)})).scalars())


async def update(db: Database, request: pb.UpdateProjectRequest) -> pb.Project:
    async with db.transaction() as tx:
        project = await get(tx, request.scope, lock=True)
        if request.HasField("repository"):
            project.repository = request.repository
        project.repository = project.repository or request.created_repository
        if request.HasField("language"):
            project.language = " ".join(request.language.split())
        if request.HasField("manual_promotion"):
            project.manual_promotion = request.manual_promotion
        if request.HasField("detected"):
            project.detected.CopyFrom(request.detected)
        project.typed.MergeFrom(request.typed)
        project.sandbox.MergeFrom(request.sandbox)
        project.commands.CopyFrom(project.detected)
        project.commands.MergeFrom(project.typed)
        await projects.save(tx, project)
    return project

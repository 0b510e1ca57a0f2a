"""The history of artifacts. Rows are never changed, and an artifact's highest number is its current one."""

import time

import sqlalchemy as sa

from tallyworks.backlog import checks
from tallyworks.backlog.changes import Change
from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal
from tallyworks.core.names import id_at, new_id
from tallyworks.core.records import Records, now
from tallyworks.v1 import versions_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND
from tallyworks.v1.provenance_pb2 import Provenance

BRIEF, MAP, SYSTEM, CONTRACT = "brief", "map", "system", "contract:"

versions = Records(pb.Version, "versions", columns="project_id artifact number")


def following(change: Change, last: Provenance) -> Provenance:
    scope = change.scope
    return Provenance(version=last.version + 1, author=scope.actor, session_id=scope.session_id, at=now())


async def next_of(change: Change, artifact: str) -> Provenance:
    return following(change, (await latest(change.tx, change.project.id, artifact)).provenance)


async def append(change: Change, *written: pb.Version) -> None:
    """Each has its artifact, its provenance and its content."""
    for version in written:
        version.id = new_id()
        version.project_id = change.project.id
        version.number = version.provenance.version
    await versions.save_all(change.tx, written)


async def latest(db: Queries, project_id: str, artifact: str) -> pb.Version:
    """An empty one if the artifact has never been written."""
    history = versions.table.select().where(
        versions.c.project_id == project_id, versions.c.artifact == artifact
    )
    found = await versions.fetch(db, history.order_by(versions.c.number.desc()).limit(1))
    return found[0] if found else pb.Version()


async def forget_replaced(db: Queries, days: float) -> None:
    """Those that have had a successor for so long."""
    later, old = versions.table.alias().c, versions.c
    successor = sa.exists().where(
        later.project_id == old.project_id,
        later.artifact == old.artifact,
        later.number == old.number + 1,
        later.id < id_at(time.time_ns() - round(days * 86400e9)),
    )
    await versions.delete(db, successor)


async def search(db: Queries, request: pb.ListVersionsRequest) -> pb.ListVersionsResponse:
    artifact = request.artifact.strip()
    spellings = versions.c.artifact.in_([artifact.lower(), artifact.upper()])
    in_project = versions.c.project_id == request.scope.project_id
    found, next_cursor = await versions.page(db, request.page, in_project, spellings)
    if not found and not request.page.after:
        raise Refusal(
            ERROR_CODE_NOT_FOUND,
            f"Nothing has been written under {checks.cut(artifact, 100)!r}. "
            "An artifact is brief, map, system, contract:MODULE, or the key of a rule or a story.",
        )
    return pb.ListVersionsResponse(versions=found, next_cursor=next_cursor)

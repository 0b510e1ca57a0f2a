"""What is recorded of a project's repository, and who decided it."""

from collections.abc import Iterable

from tallyworks.core.database import Transaction
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.execution.git.origins import table
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.common_pb2 import Actor, Scope

history = Records(pb.RepositoryEvent, "repository_events", key="project_id id")


async def current(services: Services, scope: Scope) -> pb.Repository | None:
    """The project's repository or, while it has none, the latest whose creation has not finished."""
    project = await services.project(scope)
    if project.repository:
        return await services.origins.record(project.id, project.repository)
    begun = await table.all(
        services.db,
        table.c.project_id == project.id,
        table.c.provenance == pb.REPOSITORY_PROVENANCE_CREATED,
        table.c.state == pb.REPOSITORY_STATE_UNFINISHED,
    )
    return max(begun, key=lambda each: each.plan_id, default=None)


async def note(
    tx: Transaction,
    repository: pb.Repository,
    kind: pb.RepositoryEventKind.ValueType,
    actor: Actor,
    steps: Iterable[pb.RepositoryStep] = (),
) -> None:
    """Saves the repository, with an entry in its history."""
    event = pb.RepositoryEvent(
        id=new_id(),
        project_id=repository.project_id,
        location=repository.location,
        kind=kind,
        actor=actor,
        at=now(),
        plan_id=repository.plan_id,
        steps=steps,
    )
    await table.save(tx, repository)
    await history.add(tx, event)
    await tx.publish(event, repository.project_id)

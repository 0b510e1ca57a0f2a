"""What is recorded of a project's repository, and who decided it."""

from collections.abc import Iterable

from tallyworks.core.database import Transaction
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT, Actor

history = Records(pb.RepositoryEvent, "repository_events", key="project_id id")


def conflict(message: str) -> Refusal:
    return Refusal(ERROR_CODE_CONFLICT, message)


async def note(
    tx: Transaction,
    repository: pb.Repository,
    kind: pb.RepositoryEventKind.ValueType,
    actor: Actor,
    steps: Iterable[pb.RepositoryStep] = (),
) -> None:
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
    await history.add(tx, event)
    await tx.publish(event, repository.project_id)

"""The pull requests as the product keeps them."""

from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.records import Condition, Records, replaced
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND, Scope

table = Records(pb.PullRequest, "pull_requests", key="project_id ticket_id", columns="state")
UNMERGED = table.c.state != pb.PULL_REQUEST_STATE_MERGED


def of_ticket(scope: Scope) -> Condition:
    return (table.c.project_id == scope.project_id) & (table.c.ticket_id == scope.ticket_id)


async def get(db: Database, scope: Scope) -> pb.PullRequest:
    if pull_request := await table.find(db, of_ticket(scope)):
        return pull_request
    raise Refusal(ERROR_CODE_NOT_FOUND, "That ticket has no pull request yet.")


async def change(db: Database, seen: pb.PullRequest, **fields: object) -> None:
    """Changes a pull request, unless it is merged or a new commit has replaced the one that was looked at."""
    async with db.transaction() as tx:
        stored = await table.get(
            tx, table.c.project_id == seen.project_id, table.c.ticket_id == seen.ticket_id, lock=True
        )
        if seen.commit == stored.commit and stored.state != pb.PULL_REQUEST_STATE_MERGED:
            await table.save(tx, replaced(stored, **fields))


async def mark_gated(db: Database, scope: Scope, commit: str) -> None:
    seen = pb.PullRequest(project_id=scope.project_id, ticket_id=scope.ticket_id, commit=commit)
    await change(db, seen, gated=True)

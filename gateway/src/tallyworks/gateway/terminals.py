"""An interactive terminal in a project's own sandbox."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import pydantic

from tallyworks.core.errors import conflict, invalid
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.gateway.context import Context
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.runner_pb2 import TerminalSession

log = logging.getLogger(__name__)

LIFETIME_S = 12 * 3600

sessions = Records(TerminalSession, "terminal_sessions", columns="project_id")


class Size(pydantic.BaseModel):
    columns: int = pydantic.Field(80, ge=1, le=10_000)
    rows: int = pydantic.Field(24, ge=1, le=10_000)


def window(given: str | dict[str, str]) -> pb.Window:
    """From JSON, or from a URL's query."""
    try:
        size = Size.model_validate_json(given) if isinstance(given, str) else Size.model_validate(given)
    except pydantic.ValidationError:
        raise invalid("A terminal has 1 to 10,000 `columns` and `rows`.") from None
    return pb.Window(columns=size.columns, rows=size.rows)


@asynccontextmanager
async def opened(context: Context, project_id: str, size: pb.Window) -> AsyncIterator[pb.ExecStart]:
    """Yields what starts the shell, and records the opening and the closing."""
    gateway, account = context.gateway, context.person.account
    found = await gateway.broker.InspectSandboxes(pb.InspectSandboxesRequest(project_id=project_id))
    own = next((each for each in found.sandboxes if each.kind == pb.SANDBOX_KIND_PROJECT), None)
    # A command would start it, and that is a maintainer's decision.
    if not own or own.recorded != pb.SANDBOX_STATE_RUNNING:
        raise conflict("The project's own sandbox is not running. Start it with `tallyworks sandbox start`.")
    session = TerminalSession(
        id=new_id(), project_id=project_id, account_id=account.id, person=account.name, opened_at=now()
    )
    facts = {"project": project_id, "account": account.id, "terminal": session.id}
    await sessions.add(gateway.db, session)
    log.info("A terminal was opened", extra=facts)
    try:
        yield pb.ExecStart(
            sandbox=pb.SandboxRef(project_id=project_id, kind=own.kind, name=own.name),
            exec_id=session.id,
            terminal=size,
            has_input=True,
            timeout_s=LIFETIME_S,
        )
    finally:
        log.info("A terminal was closed", extra=facts)
        session.closed_at.CopyFrom(now())
        await sessions.save(gateway.db, session)

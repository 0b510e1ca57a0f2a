"""Tells a client when what it has read may be out of date, so that it never polls."""

import asyncio
from collections.abc import AsyncIterator
from enum import IntEnum

import graphql
import strawberry
from nats.aio.msg import Msg
from strawberry.extensions import SchemaExtension

from tallyworks.core.bus import STREAM, broadcast_subject
from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import VIEWER, InProject, SignedIn
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.resolvers import subscription
from tallyworks.gateway.context import Context
from tallyworks.v1.accounts_pb2 import Mutated
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN, ERROR_CODE_NOT_FOUND
from tallyworks.v1.log_pb2 import SessionEvent

# What comes within this time is told as one change.
GATHER_S = 0.1
WORKSPACE = ""
STEPS = {"model_asked", "model_answered", "tool_returned", "checkpointed", "history_compacted", "tool_routed"}


@strawberry.enum(description="A STEP of an agent changes logs and spend, an EVENT work, a MUTATION anything.")
class ChangeCause(IntEnum):
    STEP = 1
    EVENT = 2
    MUTATION = 3


@strawberry.type(description="A sign that something has changed. It does not say what.")
class Change:
    project_id: strawberry.ID | None = about("Null if anything in the workspace may have changed.")
    cause: ChangeCause = about("The widest of its causes.")


class AnnouncesMutations(SchemaExtension):
    """Most settings change without an event."""

    async def on_execute(self) -> AsyncIterator[None]:
        yield
        request = self.execution_context
        person = getattr(request.context, "person", None)
        if not (person and request.graphql_document and getattr(request.result, "data", None)):
            return
        operation = graphql.get_operation_ast(request.graphql_document, request.operation_name)
        if operation and operation.operation is graphql.OperationType.MUTATION:
            named = {_project(each, request.variables) for each in operation.selection_set.selections}
            for project_id in named:
                await request.context.gateway.bus.broadcast(
                    Mutated(project_id=project_id), person.workspace.id
                )


def _project(selection: graphql.SelectionNode, variables: dict[str, object] | None) -> str:
    for argument in getattr(selection, "arguments", None) or ():
        if argument.name.value == "projectId":
            return str(graphql.value_from_ast_untyped(argument.value, variables) or "")
    return ""


@subscription(Change, SignedIn())
async def changes(context: Context) -> AsyncIterator[Change]:
    """Changes in the projects that you may view. The first comes at once: read everything again at it."""
    untold = {WORKSPACE: ChangeCause.MUTATION}
    woken = asyncio.Event()
    elsewhere = {"_"}

    def note(project_id: str, cause: ChangeCause) -> None:
        untold[project_id] = max(untold.get(project_id, cause), cause)
        woken.set()

    async def published(message: Msg) -> None:
        _, project_id, kind = message.subject.split(".")
        if project_id not in elsewhere:
            logged = kind == SessionEvent.DESCRIPTOR.name
            is_step = logged and SessionEvent.FromString(message.data).WhichOneof("body") in STEPS
            note(project_id, ChangeCause.STEP if is_step else ChangeCause.EVENT)

    async def mutated(message: Msg) -> None:
        note(Mutated.FromString(message.data).project_id, ChangeCause.MUTATION)

    async def may_view(project_id: str) -> bool:
        try:
            await InProject(VIEWER).check(context, project_id)
        except Refusal as refusal:
            if refusal.code == ERROR_CODE_NOT_FOUND:
                elsewhere.add(project_id)
            elif refusal.code != ERROR_CODE_FORBIDDEN:
                raise
            return False
        return True

    nats, roles = context.gateway.bus.nats, context.person.roles
    listening = [
        await nats.subscribe(f"{STREAM}.*.*", cb=published),
        await nats.subscribe(broadcast_subject(Mutated, context.person.workspace.id), cb=mutated),
    ]
    try:
        while True:
            woken.clear()
            while untold:
                project_id, cause = untold.popitem()
                if project_id == WORKSPACE or await may_view(project_id):
                    yield Change(project_id=strawberry.ID(project_id), cause=cause)
                # Someone who has lost a project hears nothing of that project.
                if roles != context.person.roles:
                    roles = context.person.roles
                    note(WORKSPACE, ChangeCause.MUTATION)
            await woken.wait()
            await asyncio.sleep(GATHER_S)
    finally:
        for each in listening:
            await each.unsubscribe()

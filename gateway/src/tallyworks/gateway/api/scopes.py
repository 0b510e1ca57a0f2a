"""What a field is about: the workspace, or the project, run, chat or ticket that its arguments name."""

from typing import Annotated

from strawberry import ID, argument

from tallyworks.gateway.api.resolvers import From
from tallyworks.gateway.context import Context
from tallyworks.v1.accounts_pb2 import MemberRole
from tallyworks.v1.backlog_pb2 import FindTicketRequest
from tallyworks.v1.common_pb2 import Scope

ProjectId = Annotated[ID, argument("The project.")]
RunId = Annotated[ID | None, argument("The run. The default is the project's latest.")]
ChatId = Annotated[ID | None, argument("The chat. The default is the project's latest.")]
TicketName = Annotated[str, argument("Its id, the last 8 characters of that, its key, branch or title.")]


def _workspace(context: Context) -> Scope:
    return context.scope()


def _project(context: Context, project_id: ProjectId) -> Scope:
    return context.scope(project_id)


def _run(context: Context, project_id: ProjectId, run_id: RunId = None) -> Scope:
    return context.scope(project_id, run_id or "")


def _chat(context: Context, project_id: ProjectId, chat_id: ChatId = None) -> Scope:
    return context.scope(project_id, chat_id or "")


async def _ticket(context: Context, project_id: ProjectId, ticket: TicketName) -> Scope:
    """In the run that took it up last."""
    request = FindTicketRequest(scope=context.scope(project_id), reference=ticket)
    found = await context.gateway.backlog.FindTicket(request)
    return context.scope(project_id, found.run_id, found.id)


def _role(context: Context, project_id: ProjectId) -> MemberRole.ValueType:
    return context.role_in(project_id)


WorkspaceScope = Annotated[Scope, From(_workspace)]
ProjectScope = Annotated[Scope, From(_project)]
RunScope = Annotated[Scope, From(_run)]
ChatScope = Annotated[Scope, From(_chat)]
TicketScope = Annotated[Scope, From(_ticket)]
ProjectRole = Annotated[MemberRole.ValueType, From(_role)]

"""Who may do what. Every root field and every route declares one of these, or the gateway does not start."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from tallyworks.core.errors import Refusal, forbidden
from tallyworks.core.names import enum_names
from tallyworks.core.rpc.server import is_service_token
from tallyworks.gateway.accounts import Person, effective, unauthenticated
from tallyworks.gateway.context import Context
from tallyworks.v1 import accounts_pb2 as pb

VIEWER = pb.MEMBER_ROLE_VIEWER
DEVELOPER = pb.MEMBER_ROLE_DEVELOPER
MAINTAINER = pb.MEMBER_ROLE_MAINTAINER
OWNER = pb.MEMBER_ROLE_OWNER
_ROLE_NAMES = enum_names(pb.MemberRole.DESCRIPTOR)


class Access(ABC):
    @abstractmethod
    async def check(self, context: Context, project_id: str) -> None:
        """Raises a refusal. `project_id` is the project that the request names, if any."""

    @abstractmethod
    def __str__(self) -> str:
        """For the schema's descriptions."""


class Anyone(Access):
    async def check(self, context: Context, project_id: str) -> None:
        return

    def __str__(self) -> str:
        return "anyone"


class ServiceToken(Access):
    async def check(self, context: Context, project_id: str) -> None:
        if not is_service_token(context.gateway.settings, context.token):
            raise unauthenticated()

    def __str__(self) -> str:
        return "the service token"


class SignedIn(Access):
    """Any person's credential, also one that is limited to a project."""

    async def check(self, context: Context, project_id: str) -> None:
        await context.authenticate()

    def __str__(self) -> str:
        return "anyone signed in"


@dataclass(frozen=True)
class InWorkspace(Access):
    """A role in the workspace itself. A project that the request names must belong to it."""

    role: int

    async def check(self, context: Context, project_id: str) -> None:
        person = await context.authenticate()
        _require(person, self.role, "")
        if project_id:
            await context.check_project(project_id)

    def __str__(self) -> str:
        return f"the {_ROLE_NAMES[self.role]} role in the workspace"


@dataclass(frozen=True)
class InProject(Access):
    """A role in the project that the request names, or else in the one that its token is limited to."""

    role: int

    async def check(self, context: Context, project_id: str) -> None:
        person = await context.authenticate()
        project_id = project_id or person.credential.project_id
        if not project_id:
            message = "This needs a project. Make a token for one: tallyworks token create --project NAME"
            raise forbidden(message)
        await context.check_project(project_id)
        _require(person, self.role, project_id)

    def __str__(self) -> str:
        return f"the {_ROLE_NAMES[self.role]} role in the project"


@dataclass(frozen=True)
class InPerson(Access):
    """A role in the project that the request names, or else in the workspace, or with no `role` any at all.

    The credential must not be limited to a project, or it could be traded for one that outlives it.
    """

    role: int = 0

    async def check(self, context: Context, project_id: str) -> None:
        person = await context.authenticate()
        if person.credential.project_id:
            raise _limited()
        if project_id:
            await InProject(self.role or VIEWER).check(context, project_id)
        else:
            _require(person, self.role, "")

    def __str__(self) -> str:
        if not self.role:
            return "a credential that is not limited to a project"
        return f"the {_ROLE_NAMES[self.role]} role in the project, or else in the workspace"


def _limited() -> Refusal:
    message = "This needs more than a token for one project. Sign in, or use a token without that limit."
    return forbidden(message)


def _require(person: Person, role: int, project_id: str) -> None:
    if person.role_in(project_id) >= role:
        return
    held = effective(person.roles, project_id)
    if held >= role:
        raise _limited()
    needed = f"This needs the {_ROLE_NAMES[role]} role in the {'project' if project_id else 'workspace'}"
    if not (held or project_id or role == OWNER):
        advice = "Name one, if this can be done for a project."
        raise forbidden(f"{needed}, and you belong only to some of its projects. {advice}")
    yours = f"yours is {_ROLE_NAMES[held]}" if held else "you have none there"
    advice = f"Ask {'an owner' if role == OWNER else 'a maintainer'}."
    raise forbidden(f"{needed}, and {yours}. {advice}")

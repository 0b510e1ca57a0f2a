"""What a request works with: the process's connections, and who is asking."""

import asyncio
import base64
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from tallyworks.core.cache import Cache
from tallyworks.core.errors import Refusal, forbidden
from tallyworks.core.folders import is_below
from tallyworks.core.names import RUNNER
from tallyworks.core.outbound import check_url
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.core.settings import Environment
from tallyworks.gateway import accounts
from tallyworks.gateway.accounts import Person
from tallyworks.gateway.throttle import Throttle
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_OWNER, MemberRole
from tallyworks.v1.backlog_pb2 import GetProjectRequest, ListProjectsRequest, ListProjectsResponse, Project
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.broker_pb2_grpc import BrokerServiceStub
from tallyworks.v1.catalog_service_pb2_grpc import CatalogServiceStub
from tallyworks.v1.chats_pb2_grpc import ChatServiceStub
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Actor, Scope
from tallyworks.v1.execution_pb2_grpc import ExecutionServiceStub
from tallyworks.v1.learning_pb2_grpc import LearningServiceStub
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub
from tallyworks.v1.planning_pb2_grpc import PlanningServiceStub
from tallyworks.v1.repositories_pb2_grpc import RepositoryServiceStub
from tallyworks.v1.runner_pb2_grpc import LocationServiceStub
from tallyworks.v1.search_pb2_grpc import IndexServiceStub, SearchServiceStub

COOKIE = "tallyworks"
GIT_PATH = "/git/"
RECHECK_S = 5


class HttpSettings(Environment):
    # The address that the gateway listens on.
    http_host: str = "127.0.0.1"
    # Its port. On one machine, `tallyworks up --port` sets it.
    http_port: int = 7420
    # What browsers and scripts use, if that is not the address that it listens on.
    public_url: str = ""
    # The rate for each person, and each address that has not signed in. Ten seconds' worth may come at once.
    requests_per_s: float = 100

    @property
    def url(self) -> str:
        return self.public_url.rstrip("/") or f"http://{self.http_host}:{self.http_port}"

    @property
    def hosts(self) -> list[str]:
        return ["localhost", "127.0.0.1", urlsplit(self.url).hostname or ""]


class Gateway:
    """One for each process."""

    def __init__(self, runtime: Runtime, http: HttpSettings) -> None:
        self.http = http
        self.settings = runtime.settings
        self.db = runtime.db
        self.bus = runtime.bus
        self.spawn = runtime.spawn
        self.vault = Vault(runtime.settings)
        self.backlog = runtime.client(BacklogServiceStub, "backlog")
        self.planning = runtime.client(PlanningServiceStub, "backlog")
        self.index = runtime.client(IndexServiceStub, "backlog")
        self.search = runtime.client(SearchServiceStub, "execution")
        self.learning = runtime.client(LearningServiceStub, "execution")
        self.broker = runtime.client(BrokerServiceStub, "broker")
        self.locations = runtime.client(LocationServiceStub, "broker")
        self.catalog = runtime.client(CatalogServiceStub, "catalog")
        self.chats = runtime.client(ChatServiceStub, "execution")
        self.execution = runtime.client(ExecutionServiceStub, "execution")
        self.repositories = runtime.client(RepositoryServiceStub, "execution")
        self.metering = runtime.client(MeteringServiceStub, "metering")
        self.throttle = Throttle(http.requests_per_s)
        # Events clear it. The lifetime is how long a revoked credential lasts while the bus is down.
        self.people: Cache[Person] = Cache(lifetime_s=RECHECK_S)
        self.access_changed = asyncio.Event()
        self.stopping = False
        self.projects: Cache[Project] = Cache(lifetime_s=3600)

    def forget_people(self) -> None:
        """Makes every request and open subscription show its credential again."""
        self.people.clear()
        self.access_changed.set()
        self.access_changed = asyncio.Event()


class Context:
    """One for each request or socket."""

    # Set by `Access`, before any resolver or handler that needs it runs.
    person: Person

    def __init__(self, gateway: Gateway, connection: HTTPConnection) -> None:
        self.gateway = gateway
        self._connection = connection
        # Strawberry stores a socket's opening payload here, which is where a script sends its token.
        self.connection_params: dict[str, object] = {}

    @property
    def token(self) -> str:
        header = self._connection.headers.get("authorization") or self.connection_params.get(
            "Authorization", ""
        )
        scheme, _, token = str(header).partition(" ")
        # git sends a token as a password. Elsewhere, such a header is for a proxy in front.
        if scheme.lower() == "basic" and self._connection.url.path.startswith(GIT_PATH):
            with suppress(ValueError):
                return base64.b64decode(token).decode().partition(":")[2]
        return token.strip() if scheme.lower() == "bearer" else ""

    async def admit(self, weight: float = 1) -> None:
        """Counts a request against its person's rate, or else its address's."""
        try:
            sender = (await self.authenticate()).account.id
        except Refusal:
            sender = self._connection.client.host if self._connection.client else ""
        self.gateway.throttle.take(sender, weight)

    async def authenticate(self) -> Person:
        secret = self.token or self._connection.cookies.get(COOKIE, "")
        if not secret:
            raise accounts.unauthenticated()
        gateway = self.gateway
        person = await gateway.people.get(secret, lambda: accounts.identify(gateway.db, secret))
        if accounts.expired(person.credential):
            raise accounts.unauthenticated()
        self.person = person
        return person

    async def check_project(self, project_id: str) -> None:
        """NOT_FOUND unless it is in the person's workspace. That never changes, so the answer is kept."""
        await self.gateway.projects.get(
            (self.person.workspace.id, project_id),
            lambda: self.gateway.backlog.GetProject(GetProjectRequest(scope=self.scope(project_id))),
        )

    async def visible_projects(self, request: ListProjectsRequest) -> ListProjectsResponse:
        """A page of those that the person has a role in. `check_project` then need not ask about each."""
        person = self.person
        if not person.role_in(""):
            request.ids.extend(filter(person.role_in, {*person.roles, person.credential.project_id}))
            if not request.ids:
                return ListProjectsResponse()
        found: ListProjectsResponse = await self.gateway.backlog.ListProjects(request)
        for project in found.projects:
            self.gateway.projects.put((person.workspace.id, project.id), project)
        return found

    async def check_address(self, address: str) -> None:
        """On a local installation, owners act as the machine's user. Others may name only public URLs."""
        settings = self.gateway.settings
        if settings.local and self.person.role_in("") < MEMBER_ROLE_OWNER:
            if not address.lower().startswith(("http://", "https://")):
                raise forbidden("Only an owner may name a path or an SSH address here.")
            settings = settings.model_copy(update={"local": False})
        if not address.startswith("/"):
            await check_url(settings, address)

    async def check_repository(self, repository: str) -> None:
        """Any maintainer may also name the project's runner, or a folder below the operator's base."""
        base = self.gateway.settings.mount_base
        if repository != RUNNER and not (repository.startswith("/") and is_below(repository, base)):
            await self.check_address(repository)

    def role_in(self, project_id: str) -> MemberRole.ValueType:
        return MemberRole.ValueType(self.person.role_in(project_id))

    def scope(self, project_id: str = "", session_id: str = "", ticket_id: str = "") -> Scope:
        return Scope(
            workspace_id=self.person.workspace.id,
            payer_id=self.person.workspace.creator_id,
            actor=Actor(kind=ACTOR_KIND_USER, id=self.person.account.id),
            project_id=project_id,
            session_id=session_id,
            ticket_id=ticket_id,
        )

"""What execution's features work with."""

from collections.abc import Sequence

from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.records import MAX_PAGE
from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Environment
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.origins import Origins
from tallyworks.execution.settings.roles import Roles
from tallyworks.execution.settings.routers import Routers
from tallyworks.execution.settings.work_settings import WorkSettingsStore
from tallyworks.v1.backlog_pb2 import GetProjectRequest, ListTicketsRequest, Project, Ticket
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.broker_pb2_grpc import BrokerServiceStub
from tallyworks.v1.catalog_service_pb2_grpc import CatalogServiceStub
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, Scope
from tallyworks.v1.execution_pb2 import Session
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub
from tallyworks.v1.planning_pb2_grpc import PlanningServiceStub
from tallyworks.v1.search_pb2_grpc import IndexServiceStub


class ExecutionSettings(Environment):
    # How long work waits for a worker that has died.
    lease_s: float = 10
    # The waits before a ticket tries again after a provider's or a remote's passing failure.
    retry_delays_s: list[float] = [60, 180, 600]  # noqa: RUF012
    # How often a working copy is saved outside its sandbox, which bounds what a lost one takes with it.
    checkpoint_s: float = 60
    # The time for the setup command, and again for the test command. At most 3600.
    test_timeout_s: int = 1800
    # How long a chat stays open while it only waits for a person's next message.
    chat_idle_s: float = 8 * 3600
    # How long a session is quiet before the learning agents look at it. A closed run is often taken up again.
    learning_delay_s: float = 900
    # The wait between two looks at a pull request on a host. It grows tenfold while nothing happens there.
    host_poll_s: float = 30


class Services:
    def __init__(self, runtime: Runtime) -> None:
        self.settings = ExecutionSettings()
        self.db = runtime.db
        self.bus = runtime.bus
        self.work_settings = WorkSettingsStore(runtime.db)
        self.routers = Routers(runtime.db)
        self.roles = Roles(runtime.db)
        self.backlog = runtime.client(BacklogServiceStub, "backlog")
        self.planning = runtime.client(PlanningServiceStub, "backlog")
        self.index = runtime.client(IndexServiceStub, "backlog")
        self.broker = runtime.client(BrokerServiceStub, "broker")
        self.catalog = runtime.client(CatalogServiceStub, "catalog")
        self.metering = runtime.client(MeteringServiceStub, "metering")
        self.origins = Origins(runtime, self.catalog)

    def mirror(self, session: Session) -> Mirror:
        return self.origins.mirror(session.scope, session.repository)

    async def project(self, scope: Scope) -> Project:
        return await self.backlog.GetProject(GetProjectRequest(scope=scope))

    async def location(self, scope: Scope) -> str:
        """Of the project's repository, which it must have."""
        if location := (await self.project(scope)).repository:
            return location
        message = "The project has no repository. Give it one with --repo, or `tallyworks repo create`."
        raise Refusal(ERROR_CODE_REPOSITORY, message)

    async def project_mirror(self, scope: Scope) -> Mirror:
        return self.origins.mirror(scope, await self.location(scope))

    async def tickets(self, scope: Scope, ids: Sequence[str]) -> list[Ticket]:
        found: dict[str, Ticket] = {}
        for start in range(0, len(ids), MAX_PAGE):
            page = await self.backlog.ListTickets(
                ListTicketsRequest(scope=scope, ids=ids[start : start + MAX_PAGE])
            )
            found |= {ticket.id: ticket for ticket in page.tickets}
        if len(found) < len(ids):
            raise not_found("ticket")
        return [found[ticket_id] for ticket_id in ids]

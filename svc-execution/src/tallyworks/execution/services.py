"""What execution's features work with."""

from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Environment
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.origins import Origins
from tallyworks.execution.roles import Roles
from tallyworks.execution.routers import Routers
from tallyworks.execution.work_settings import WorkSettingsStore
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.broker_pb2_grpc import BrokerServiceStub
from tallyworks.v1.catalog_pb2_grpc import CatalogServiceStub
from tallyworks.v1.execution_pb2 import Session
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub
from tallyworks.v1.planning_pb2_grpc import PlanningServiceStub
from tallyworks.v1.search_pb2_grpc import IndexServiceStub


class ExecutionSettings(Environment):
    # How long work waits for a worker that has died.
    lease_s: float = 10
    # The waits before a task tries again after a provider's or a remote's passing failure.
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

"""Looks at the pull requests on hosts. It asks, since a host can seldom reach an installation."""

import asyncio
import logging

from tallyworks.core.errors import Refusal
from tallyworks.core.runtime import Runtime
from tallyworks.execution import log
from tallyworks.execution.pull_requests import hosted, merging, store
from tallyworks.execution.services import Services
from tallyworks.v1.announcements_pb2 import MilestoneReached
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.execution_pb2 import PULL_REQUEST_STATE_MERGED
from tallyworks.v1.repositories_pb2 import HostedPull

logger = logging.getLogger(__name__)

# So that one host which does not answer leaves room for the others.
AT_ONCE = 4


class Watcher:
    def __init__(self, runtime: Runtime, services: Services) -> None:
        self._runtime = runtime
        self._services = services
        self._pause_s = services.settings.host_poll_s
        self._room = asyncio.Semaphore(AT_ONCE)

    async def start(self) -> None:
        self._runtime.every(min(5, self._pause_s), self._look_at_due)
        await self._runtime.bus.listen(MilestoneReached, self._on_milestone)

    def _on_milestone(self, event: MilestoneReached) -> None:
        if ticket_id := event.pull_request_ready.ticket_id:
            self._runtime.spawn(hosted.wake(self._services.db, event.project_id, ticket_id))

    async def _look_at_due(self) -> None:
        while link := await hosted.claim(self._services.db, self._pause_s):
            await self._room.acquire()
            self._runtime.spawn(self._look(link)).add_done_callback(lambda _: self._room.release())

    async def _look(self, link: HostedPull) -> None:
        db, ids = self._services.db, Scope(project_id=link.project_id, ticket_id=link.ticket_id)
        pull_request = await store.table.find(db, store.of_ticket(ids))
        if not pull_request:
            return
        if not pull_request.url or pull_request.state == PULL_REQUEST_STATE_MERGED:
            await hosted.rest(db, link)
            return
        ids.session_id, trouble = pull_request.run_id, ""
        try:
            await merging.follow(self._services, (await log.session_of(db, ids)).scope, pull_request)
        except Refusal as refusal:
            trouble = refusal.message
            logger.info("A look at a host failed: %s", trouble, extra={"ticket": link.ticket_id})
        if trouble != pull_request.host_trouble:
            await store.change(db, pull_request, host_trouble=trouble)

"""A server that receives webhooks."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

CREATE = """mutation($project: ID!, $url: String!, $events: [WebhookEvent!]) {
    createWebhook(projectId: $project, url: $url, events: $events) { secret webhook { id } }
}"""


class Receiver:
    def __init__(self):
        self.url = ""
        self.requests = []
        # The statuses to give before the usual 204. None stands for no answer.
        self.answers = []
        self.headers = {"Location": "/elsewhere"}

    async def handle(self, request):
        self.requests.append((dict(request.headers), await request.read()))
        status = self.answers.pop(0) if self.answers else 204
        if status is None:
            await asyncio.Future()
        return web.Response(status=status, headers=self.headers)


@asynccontextmanager
async def receiving():
    receiver = Receiver()
    async with RawTestServer(receiver.handle) as server:
        receiver.url = str(server.make_url("/hook"))
        yield receiver

"""A client of `projectEvents` over `graphql-transport-ws`."""

from contextlib import aclosing, asynccontextmanager

from tallyworks.cli.output import Problem

QUERY = """subscription($id: ID!, $after: Count) {
    projectEvents(projectId: $id, after: $after) { type text detail actor number cursor }
}"""


async def _events(socket):
    while True:
        message = await socket.receive_json()
        payload = message["payload"]
        for error in payload if message["type"] == "error" else payload.get("errors", ()):
            raise Problem(error["message"], error["extensions"]["code"])
        yield payload["data"]["projectEvents"]


@asynccontextmanager
async def subscribed(caller, project_id, after):
    """The token goes in the opening payload alone."""
    async with caller.http.ws_connect("/graphql", protocols=["graphql-transport-ws"]) as socket:
        await socket.send_json({"type": "connection_init", "payload": caller.headers})
        assert (await socket.receive_json())["type"] == "connection_ack"
        payload = {"query": QUERY, "variables": {"id": project_id, "after": after}}
        await socket.send_json({"type": "subscribe", "id": "1", "payload": payload})
        async with aclosing(_events(socket)) as events:
            yield events

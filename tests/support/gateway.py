"""The gateway in the test's own process, and people to call it as."""

from dataclasses import dataclass
from functools import partial

import aiohttp

from tallyworks.cli.output import Problem
from tallyworks.core.names import new_id
from tallyworks.core.runtime import running
from tallyworks.gateway import accounts, service
from tallyworks.gateway.context import HttpSettings
from tallyworks.v1 import accounts_pb2 as pb


@dataclass
class Caller:
    http: aiohttp.ClientSession
    token: str
    account_id: str = ""
    workspace_id: str = ""

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"}

    async def ask(self, query, **variables):
        """The one root field's value. An error is raised as a `Problem` with its code."""
        body = {"query": query, "variables": variables}
        async with self.http.post("/graphql", json=body, headers=self.headers) as response:
            answer = await response.json()
        for error in answer.get("errors", ()):
            raise Problem(error["message"], error["extensions"]["code"])
        (value,) = answer["data"].values()
        return value


class RunningGateway:
    def __init__(self, runtime, url, http):
        self.db = runtime.db
        self.url = url
        self.http = http

    def caller(self, token):
        return Caller(self.http, token)

    async def person(self, role=pb.MEMBER_ROLE_OWNER, beside=None):
        """Someone new: the creator of a new workspace, or a member of the workspace of `beside`."""
        account_id = new_id()
        workspace_id = beside.workspace_id if beside else new_id()
        await accounts.accounts.add(self.db, pb.Account(id=account_id, name=f"person-{account_id}"))
        await accounts.workspaces.add(self.db, pb.Workspace(id=workspace_id, creator_id=account_id))
        ids = {"account_id": account_id, "workspace_id": workspace_id}
        await accounts.memberships.add(self.db, pb.Membership(role=role, **ids))
        token = await accounts.issue(self.db, pb.Credential(kind=pb.CREDENTIAL_KIND_TOKEN, **ids))
        return Caller(self.http, token, **ids)


async def start_gateway(stack):
    settings = HttpSettings(http_port=0)
    start = partial(service.start, http=settings)
    runtime = await stack.cleanup.enter_async_context(running("gateway", stack.settings, start))
    http = await stack.cleanup.enter_async_context(aiohttp.ClientSession(settings.url))
    return RunningGateway(runtime, settings.url, http)

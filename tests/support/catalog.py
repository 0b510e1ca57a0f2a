"""A catalog to test against, and a server of model lists."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.core.errors import Refusal
from tallyworks.core.names import enum_names, new_id
from tallyworks.core.sealing import Vault
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common

NOWHERE = "http://127.0.0.1:1/v1"


def price(input_usd, output_usd):
    return pb.Price(
        rates=pb.Rates(input_micros=round(input_usd * 1e6), output_micros=round(output_usd * 1e6))
    )


def entry(name, prompt="0.000001", completion="0.000002", tools=True):
    """A model as a hub lists it."""
    return {
        "id": name,
        "pricing": {"prompt": prompt, "completion": completion},
        "supported_parameters": ["tools"] if tools else [],
    }


async def refusal(call):
    """The code and message of a call that must be refused."""
    with pytest.raises(Refusal) as refused:
        await call
    return enum_names(common.ErrorCode.DESCRIPTOR)[refused.value.code], refused.value.message


async def code(call):
    return (await refusal(call))[0]


@dataclass
class Workspace:
    """Calls the catalog in one scope: `await workspace.ListModels(active_only=True)`."""

    stub: object
    vault: Vault
    scope: common.Scope

    def __getattr__(self, method):
        request = getattr(rpc, f"{method}Request")
        return lambda **fields: getattr(self.stub, method)(request(scope=self.scope, **fields))

    def at(self, **fields):
        scope = common.Scope()
        scope.CopyFrom(self.scope)
        scope.MergeFrom(common.Scope(**fields))
        return replace(self, scope=scope)

    def other(self):
        owner = new_id()
        return self.at(workspace_id=new_id(), payer_id=owner, actor=common.Actor(id=owner))

    async def provider(self, name="own", url=NOWHERE, dialect=pb.DIALECT_OPENAI, **fields):
        return await self.SaveProvider(name=name, url=url, dialect=dialect, **fields)

    async def key(self, name, secret):
        (provider,) = (await self.ListProviders(name=name)).providers
        await self.SaveKey(provider=name, key=self.vault.seal(secret, provider.url))

    async def add(self, model_id, **facts):
        provider, _, name = model_id.partition("/")
        return await self.AddModel(model=pb.Model(provider=provider, name=name, **facts))

    async def models(self, **filters):
        return {f"{one.provider}/{one.name}": one for one in (await self.ListModels(**filters)).models}

    async def resolve(self, model="", *, embedding=False, needs_tools=False, **choice):
        choice = pb.ModelChoice(model=model, **choice)
        return await self.Resolve(choice=choice, embedding=embedding, needs_tools=needs_tools)

    async def sync(self, name):
        (line,) = (await self.SyncModels(provider=name)).lines
        return line


class Lists:
    """Answers every path with `answer`: JSON, bytes, a status, or a function of the request."""

    def __init__(self):
        self.answer = {"data": []}
        self.requests = []

    def offer(self, *entries):
        self.answer = {"data": list(entries)}

    async def handle(self, request):
        self.requests.append(request)
        answer = self.answer(request) if callable(self.answer) else self.answer
        if isinstance(answer, int):
            return web.Response(status=answer, text=f"refused {dict(request.headers)}")
        if isinstance(answer, bytes):
            return web.Response(body=answer)
        return answer if isinstance(answer, web.Response) else web.json_response(answer)

    def stand_in_for(self, name, monkeypatch):
        provider = pb.Provider()
        provider.CopyFrom(BUILT_INS[name].provider)
        provider.url = f"{self.url}/{name}"
        monkeypatch.setitem(BUILT_INS, name, replace(BUILT_INS[name], provider=provider))


@asynccontextmanager
async def serving_lists():
    lists = Lists()
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", lists.handle)
    async with TestServer(app) as server:
        lists.url = str(server.make_url("")).rstrip("/")
        yield lists

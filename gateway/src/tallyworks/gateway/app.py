"""The ASGI application."""

import json
from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket
from strawberry.asgi import GraphQL
from strawberry.subscriptions import GRAPHQL_SSE_PROTOCOL, GRAPHQL_TRANSPORT_WS_PROTOCOL

from tallyworks.gateway import cloning, oauth, pages, routes, sockets
from tallyworks.gateway.api.limits import decode_within_limits
from tallyworks.gateway.api.schema import build_schema
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.spend import exports
from tallyworks.gateway.v1 import endpoints as v1

MAX_BODY_BYTES = 16 * 1024 * 1024
ROUTES: list[BaseRoute] = [*v1.ROUTES, *exports.ROUTES, *cloning.ROUTES, *pages.ROUTES, *oauth.ROUTES]


class Api(GraphQL[Context, None]):
    """Access is declared field by field."""

    async def get_context(self, request: Request | WebSocket, response: Response | WebSocket) -> Context:
        return Context(request.app.state.gateway, request)

    def decode_json(self, data: str | bytes) -> object:
        return decode_within_limits(data)

    def parse_json(self, data: str | bytes) -> object:
        try:
            return self.decode_json(data)
        except json.JSONDecodeError as error:
            raise HTTPException(400, error.msg) from None


class SameOrigin:
    """Refuses what a page from elsewhere sends, since a browser would attach the person's cookie to it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        origin = headers.get("origin")
        if origin is None or origin.partition("://")[2] == headers.get("host"):
            await self.app(scope, receive, send)
        else:
            await PlainTextResponse("Requests from other origins are refused.\n", 403)(scope, receive, send)


def build_app(gateway: Gateway, declared: Sequence[BaseRoute] = ROUTES) -> Starlette:
    for route in declared:
        if not isinstance(route, routes.Declared):
            raise TypeError(f"{route} does not declare its access")
    api = Api(
        build_schema(),
        graphql_ide=None,
        allow_queries_via_get=False,
        subscription_protocols=[GRAPHQL_TRANSPORT_WS_PROTOCOL, GRAPHQL_SSE_PROTOCOL],
    )
    app = Starlette(
        routes=[
            *declared,
            *sockets.ROUTES,
            Route("/graphql", api, methods=["POST"]),
            WebSocketRoute("/graphql", api),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=gateway.http.hosts),
            Middleware(SameOrigin),
        ],
        max_body_size=MAX_BODY_BYTES,
    )
    app.state.gateway = gateway
    return app

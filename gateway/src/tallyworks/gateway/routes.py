"""HTTP routes, each with its declared access."""

from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from tallyworks.core import telemetry
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import as_refusal
from tallyworks.gateway.access import Access
from tallyworks.gateway.context import Context
from tallyworks.v1 import common_pb2 as common

Handler = Callable[[Request, Context], Awaitable[Response]]

STATUS = {
    common.ERROR_CODE_INTERNAL: 500,
    common.ERROR_CODE_UNAUTHENTICATED: 401,
    common.ERROR_CODE_FORBIDDEN: 403,
    common.ERROR_CODE_NOT_FOUND: 404,
    common.ERROR_CODE_RATE_LIMITED: 429,
    common.ERROR_CODE_UNAVAILABLE: 503,
    common.ERROR_CODE_TIMEOUT: 504,
}


def status_of(refusal: Refusal) -> int:
    return STATUS.get(refusal.code, 400)


def as_text(refusal: Refusal) -> Response:
    return PlainTextResponse(f"{refusal.message}\n", status_of(refusal))


class Declared(Route):
    """A route whose handler runs only after its access is checked. `refuse` renders any failure.

    `weight` is how much of one request it counts as against the limit on their rate.
    """

    def __init__(
        self,
        method: str,
        path: str,
        access: Access,
        handler: Handler,
        refuse: Callable[[Refusal], Response] = as_text,
        weight: float = 1,
    ) -> None:
        async def endpoint(request: Request) -> Response:
            context = Context(request.app.state.gateway, request)
            with telemetry.span(f"{method} {path}", request.headers):
                try:
                    await context.admit(weight)
                    await access.check(context, request.path_params.get("project_id", ""))
                    return await handler(request, context)
                except HTTPException:
                    raise
                except Exception as error:
                    return refuse(as_refusal(error))

        super().__init__(path, endpoint, methods=[method])
        self.access = access

"""HTTP routes, each with its declared access."""

from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from tallyworks.core import telemetry
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import as_refusal
from tallyworks.gateway import accounts
from tallyworks.gateway.access import Access, Anyone, SignedIn
from tallyworks.gateway.context import COOKIE, Context
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.accounts_pb2 import CREDENTIAL_KIND_SIGN_IN

Handler = Callable[[Request, Context], Awaitable[Response]]

STATUS = {
    common.ERROR_CODE_INTERNAL: 500,
    common.ERROR_CODE_UNAUTHENTICATED: 401,
    common.ERROR_CODE_FORBIDDEN: 403,
    common.ERROR_CODE_NOT_FOUND: 404,
    common.ERROR_CODE_UNAVAILABLE: 503,
    common.ERROR_CODE_TIMEOUT: 504,
}


def as_text(refusal: Refusal) -> Response:
    return PlainTextResponse(f"{refusal.message}\n", STATUS.get(refusal.code, 400))


class Declared(Route):
    """A route whose handler runs only after its access is checked. `refuse` renders any failure."""

    def __init__(
        self,
        method: str,
        path: str,
        access: Access,
        handler: Handler,
        refuse: Callable[[Refusal], Response] = as_text,
    ) -> None:
        async def endpoint(request: Request) -> Response:
            context = Context(request.app.state.gateway, request)
            with telemetry.span(f"{method} {path}", request.headers):
                try:
                    await access.check(context, request.path_params.get("project_id", ""))
                    return await handler(request, context)
                except HTTPException:
                    raise
                except Exception as error:
                    return refuse(as_refusal(error))

        super().__init__(path, endpoint, methods=[method])
        self.access = access


async def health(request: Request, context: Context) -> Response:
    return PlainTextResponse("ok\n")


async def sign_in(request: Request, context: Context) -> Response:
    secret = await accounts.redeem_link(context.gateway.db, request.query_params.get("code", ""))
    response = RedirectResponse("/", 303)
    response.set_cookie(
        COOKIE,
        secret,
        max_age=int(accounts.LIFETIMES[CREDENTIAL_KIND_SIGN_IN].total_seconds()),
        httponly=True,
        samesite="lax",
        secure=context.gateway.http.url.startswith("https:"),
    )
    return response


async def home(request: Request, context: Context) -> Response:
    name = context.person.account.name
    return PlainTextResponse(
        f"Tallyworks is running, and you are signed in as {name}. The API is at /graphql.\n"
    )


ROUTES = [
    Declared("GET", "/healthz", Anyone(), health),
    Declared("GET", "/sign-in", Anyone(), sign_in),
    Declared("GET", "/", SignedIn(), home),
]

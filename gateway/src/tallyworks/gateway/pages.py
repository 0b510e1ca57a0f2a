"""Serves the web client, and turns a sign-in into a browser's cookie."""

import asyncio
import gzip
import mimetypes
from functools import cache
from html import escape
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from tallyworks.core.errors import Refusal, invalid, not_found
from tallyworks.gateway import accounts
from tallyworks.gateway.access import Anyone, InPerson
from tallyworks.gateway.context import COOKIE, Context
from tallyworks.gateway.routes import Declared, status_of
from tallyworks.v1 import accounts_pb2 as pb

BUNDLE = Path(__file__).with_name("static")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
_PAGE_HEADERS = _NO_SNIFFING | {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


async def client(request: Request, context: Context) -> Response:
    return HTMLResponse((BUNDLE / "index.html").read_text(), headers=_PAGE_HEADERS)


def refused(refusal: Refusal) -> Response:
    """The client, which shows the sentence."""
    told = f'<meta name="refusal" content="{escape(refusal.message)}"></head>'
    html = (BUNDLE / "index.html").read_text().replace("</head>", told)
    return HTMLResponse(html, status_of(refusal), _PAGE_HEADERS)


@cache
def _compressed(file: Path) -> bytes:
    return gzip.compress(file.read_bytes())


async def asset(request: Request, context: Context) -> Response:
    """A file's name holds the hash of its content, so it never changes."""
    name = request.path_params["name"]
    file = next((each for each in (BUNDLE / "assets").iterdir() if each.name == name), None)
    if file is None:
        raise not_found("file")
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        content = await asyncio.to_thread(_compressed, file)
        headers["Content-Encoding"] = "gzip"
    else:
        content = await asyncio.to_thread(file.read_bytes)
    return Response(content, headers=headers | _NO_SNIFFING, media_type=mimetypes.guess_type(name)[0])


def set_cookie(response: Response, context: Context, name: str, value: str, max_age_s: int) -> None:
    secure = context.gateway.http.url.startswith("https:")
    response.set_cookie(name, value, max_age=max_age_s, httponly=True, samesite="lax", secure=secure)


def signed_in(context: Context, secret: str) -> Response:
    response = RedirectResponse("/", 303)
    lifetime = accounts.LIFETIMES[pb.CREDENTIAL_KIND_SIGN_IN]
    set_cookie(response, context, COOKIE, secret, int(lifetime.total_seconds()))
    return response


async def health(request: Request, context: Context) -> Response:
    return PlainTextResponse("ok\n")


async def sign_in(request: Request, context: Context) -> Response:
    async with context.gateway.db.transaction() as tx:
        link = await accounts.redeem(tx, pb.CREDENTIAL_KIND_LINK, request.query_params.get("code", ""))
        return signed_in(context, await accounts.sign_in(tx, link.account_id, link.workspace_id))


async def keep_sign_in(request: Request, context: Context) -> Response:
    """Moves the sign-in that a request bears into a cookie, where no script can read it."""
    if not context.token or context.person.credential.kind != pb.CREDENTIAL_KIND_SIGN_IN:
        raise invalid("Send the answer of `signIn` as the bearer token.")
    return signed_in(context, context.token)


ROUTES = [
    Declared("GET", "/healthz", Anyone(), health, weight=0),
    *(
        Declared("GET", path, Anyone(), client)
        for path in ("/", "/join", "/reset-password", "/projects/{rest:path}", "/workspace/{rest:path}")
    ),
    Declared("GET", "/assets/{name}", Anyone(), asset),
    Declared("GET", "/sign-in", Anyone(), sign_in, refused),
    Declared("POST", "/cookie", InPerson(), keep_sign_in),
]

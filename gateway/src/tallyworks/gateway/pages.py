"""The few pages that a browser needs to sign in and to get a token."""

from html import escape
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from tallyworks.core.errors import Refusal
from tallyworks.gateway import accounts
from tallyworks.gateway.access import Anyone, InPerson
from tallyworks.gateway.context import COOKIE, Context
from tallyworks.gateway.git_hosts import enabled_hosts
from tallyworks.gateway.routes import Declared
from tallyworks.v1 import accounts_pb2 as pb

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _page(*paragraphs: str) -> Response:
    """The paragraphs are HTML."""
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs if paragraph)
    head = '<meta name="viewport" content="width=device-width"><title>Tallyworks</title>'
    return HTMLResponse(f'<!doctype html><html lang="en">{head}<h1>Tallyworks</h1>{body}', headers=_HEADERS)


def _host_links(verb: str, **parameters: str) -> str:
    query = escape(urlencode(parameters))
    return " ".join(
        f'<a href="/sign-in/{name}?{query}">{verb} {host.title}</a>' for name, host in enabled_hosts().items()
    )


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


async def join(request: Request, context: Context) -> Response:
    """Opening an invitation does not use it up: chat programs open links to preview them."""
    code = request.query_params.get("code", "")
    return _page(
        "You are invited. To join with a password, run <code>tallyworks login</code> with this address.",
        _host_links("Join with", invitation=code),
    )


async def home(request: Request, context: Context) -> Response:
    try:
        person = await context.authenticate()
    except Refusal:
        login = f"Run <code>tallyworks login {escape(context.gateway.http.url)}</code>."
        return _page(f"You are not signed in. {login}", _host_links("Sign in with"))
    return _page(
        f"You are signed in as {escape(person.account.name)}, in {escape(person.workspace.name)}.",
        '<form method="post" action="/token"><button>Make a token for the command line</button></form>',
        _host_links("Also sign in with", link="yes"),
    )


async def token(request: Request, context: Context) -> Response:
    made = context.person.new_credential(pb.CREDENTIAL_KIND_TOKEN)
    made.name = "Command line"
    secret = await accounts.issue(context.gateway.db, made)
    command = f"tallyworks login {escape(context.gateway.http.url)} --token"
    return _page(
        f"Run <code>{command}</code> and paste this. It is not shown again.", f"<code>{secret}</code>"
    )


ROUTES = [
    Declared("GET", "/healthz", Anyone(), health, weight=0),
    Declared("GET", "/", Anyone(), home),
    Declared("GET", "/sign-in", Anyone(), sign_in),
    Declared("GET", "/join", Anyone(), join),
    Declared("POST", "/token", InPerson(), token),
]

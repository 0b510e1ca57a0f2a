"""Signing in through a git host. It opens an account that was invited or linked, never one by name."""

import base64
import secrets
import time

import orjson
from google.protobuf.message import DecodeError
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from tallyworks.core.database import Transaction
from tallyworks.core.errors import Refusal, conflict, forbidden, not_found
from tallyworks.core.records import Records
from tallyworks.gateway import accounts, members, pages
from tallyworks.gateway.access import Anyone, InPerson
from tallyworks.gateway.context import Context
from tallyworks.gateway.git_hosts import Host, enabled_hosts
from tallyworks.gateway.routes import Declared
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.accounts_pb2 import CREDENTIAL_KIND_INVITATION, Identity

BROWSER_COOKIE = "tallyworks-oauth"
STATE_LIFETIME_S = 600
ACCOUNT_PAGE = "/workspace/settings/account"

identities = Records(Identity, "identities", key="host subject", columns="account_id")


def _host(request: Request, context: Context) -> tuple[Host, str]:
    """The host that the path names, and the address that it sends the browser back to."""
    name = request.path_params["host"]
    if not (host := enabled_hosts().get(name)):
        raise not_found("way to sign in")
    return host, f"{context.gateway.http.url}/sign-in/{name}/callback"


async def begin(request: Request, context: Context) -> Response:
    host, callback = _host(request, context)
    state = {
        "verifier": secrets.token_urlsafe(48),
        "until": time.time() + STATE_LIFETIME_S,
        "invitation": request.query_params.get("invitation", "")[:100],
        "link": "link" in request.query_params,
    }
    # Sealed for this browser's cookie, so that it opens in no other.
    browser = secrets.token_urlsafe()
    sealed = context.gateway.vault.seal(orjson.dumps(state).decode(), f"{callback} {browser}")
    text = base64.urlsafe_b64encode(sealed.SerializeToString()).decode()
    response = RedirectResponse(host.consent_page(callback, text, str(state["verifier"])), 303)
    pages.set_cookie(response, context, BROWSER_COOKIE, browser, STATE_LIFETIME_S)
    return response


async def finish(request: Request, context: Context) -> Response:
    host, callback = _host(request, context)
    try:
        sealed = common.Sealed.FromString(base64.urlsafe_b64decode(request.query_params.get("state", "")))
        state = orjson.loads(
            context.gateway.vault.open(sealed, f"{callback} {request.cookies.get(BROWSER_COOKIE)}")
        )
    except (ValueError, DecodeError, Refusal):
        state = {"until": 0}
    if state["until"] < time.time():
        message = "This sign-in has expired, or was begun in another browser. Start again."
        raise Refusal(common.ERROR_CODE_UNAUTHENTICATED, message)
    if state["link"]:
        await InPerson().check(context, "")

    subject, name = await host.user(callback, request.query_params.get("code", ""), state["verifier"])
    async with context.gateway.db.transaction() as tx:
        identity = await identities.find(tx, identities.c.host == host.url, identities.c.subject == subject)
        if identity is None and (state["link"] or state["invitation"]):
            account_id = context.person.account.id if state["link"] else await _new_account(tx, name, subject)
            identity = Identity(host=host.url, subject=subject, account_id=account_id, name=name)
            await identities.add(tx, identity)
        if identity is None:
            raise forbidden(
                f"That {host.title} user has no account here. Ask for an invitation, "
                "or sign in another way and link it in your account's settings."
            )
        if state["link"] and identity.account_id != context.person.account.id:
            raise conflict(f"That {host.title} user signs in to another account.")
        if state["invitation"]:
            invitation = await accounts.redeem(tx, CREDENTIAL_KIND_INVITATION, state["invitation"])
            response = pages.signed_in(context, await members.join(tx, invitation, identity.account_id))
        elif state["link"]:
            response = RedirectResponse(ACCOUNT_PAGE, 303)
        else:
            response = pages.signed_in(context, await accounts.sign_in(tx, identity.account_id))
    response.delete_cookie(BROWSER_COOKIE)
    return response


async def _new_account(tx: Transaction, name: str, subject: str) -> str:
    taken = await accounts.named(tx, name)
    return (await accounts.create(tx, f"{name[:70]}-{subject}" if taken else name)).id


ROUTES = [
    Declared("GET", "/sign-in/{host}", Anyone(), begin, pages.refused),
    Declared("GET", "/sign-in/{host}/callback", Anyone(), finish, pages.refused),
]

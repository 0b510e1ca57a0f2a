"""A project's webhooks, with their secrets sealed. A URL counts as one, since its path often is."""

from contextlib import suppress

from yarl import URL

from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal, conflict, invalid, not_found
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.core.sealing import Vault
from tallyworks.gateway.webhooks import messages
from tallyworks.v1 import webhooks_pb2 as pb
from tallyworks.v1.catalog_service_pb2 import RewrapKeysResponse

MAX_PER_PROJECT = 20
MAX_URL_CHARACTERS = 2000

webhooks = Records(pb.Webhook, "webhooks", columns="project_id created_at")


def parse_url(text: str) -> str:
    """The URL as the HTTP client will read it, so that what is checked is what is called."""
    text = text.strip()
    if len(text) <= MAX_URL_CHARACTERS and text.isprintable() and " " not in text:
        with suppress(ValueError):
            url = URL(text)
            if url.scheme in ("http", "https") and url.host and url.user is None and url.password is None:
                return str(url)
    raise invalid(
        f"Give an http:// or https:// URL of at most {MAX_URL_CHARACTERS} characters, "
        "with no spaces, user name or password.",
    )


def shortened(url: str) -> str:
    """Its host and, where the rest is long enough to spare them, four characters to tell it by."""
    parsed = URL(url)
    rest = parsed.raw_path_qs
    return str(parsed.origin()) + ("" if rest == "/" else "/…" + rest[-4:] * (len(rest) > 20))


async def create(db: Database, vault: Vault, webhook: pb.Webhook, url: str) -> str:
    """Completes and stores the record. Returns its secret."""
    if not webhook.events:
        raise invalid("Name at least one event, or leave the list out for all of them.")
    secret = messages.new_secret()
    webhook.MergeFrom(pb.Webhook(id=new_id(), created_at=now(), short_url=shortened(url)))
    webhook.MergeFrom(pb.Webhook(url=vault.seal(url, webhook.id), secret=vault.seal(secret, url)))
    async with db.transaction() as tx:
        await tx.take_turn(f"webhooks/{webhook.project_id}")
        if len(await webhooks.all(tx, webhooks.c.project_id == webhook.project_id)) >= MAX_PER_PROJECT:
            raise conflict(f"A project has at most {MAX_PER_PROJECT} webhooks. Remove one first.")
        await webhooks.add(tx, webhook)
    return secret


async def delete(db: Database, project_id: str, webhook_id: str) -> None:
    if not await webhooks.delete(db, webhooks.c.project_id == project_id, webhooks.c.id == webhook_id):
        raise not_found("webhook")


async def rewrap(db: Database, vault: Vault, report: RewrapKeysResponse) -> None:
    """Moves every secret under the current master key, and adds the counts to the report."""
    async with db.transaction() as tx:
        found = await webhooks.fetch(tx, webhooks.select().with_for_update())
        for webhook in found:
            try:
                for sealed in (webhook.url, webhook.secret):
                    sealed.CopyFrom(vault.rewrap(sealed))
                report.rewrapped += 1
            except Refusal:
                report.unreadable += 1
        await webhooks.save_all(tx, found)

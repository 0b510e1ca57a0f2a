"""How a runner gets in: a device key or a token gives it a permit, which opens one connection."""

import base64
import hashlib
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_der_public_key
from sqlalchemy.dialects.postgresql import insert

from tallyworks.core.database import Database
from tallyworks.core.device_keys import statement
from tallyworks.core.errors import Refusal, forbidden, invalid, too_large
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.gateway import accounts
from tallyworks.gateway.accounts import Person, credentials
from tallyworks.v1 import accounts_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.runner_pb2 import RunnerPermit

PERMIT_LIFETIME = timedelta(seconds=60)
# To either side of the gateway's clock, so a signature is good for 60 s.
CLOCK_TOLERANCE_S = 30
MAX_DEVICE_KEYS = 100

permits = Records(RunnerPermit, "runner_permits", key="digest", columns="credential_id expires_at")
used = sa.table("used_statements", sa.column("digest"), sa.column("used_at"))


def _shut_out(message: str) -> Refusal:
    return Refusal(common.ERROR_CODE_UNAUTHENTICATED, message)


def parse_public_key(text: str) -> bytes:
    """The 32 bytes of a raw key could as well be a private one's, so only a form that says which is taken."""
    with suppress(Exception):
        key = load_der_public_key(base64.b64decode(text, validate=True))
        if isinstance(key, Ed25519PublicKey):
            return key.public_bytes_raw()
    raise invalid("Send only the public half of an Ed25519 key: its DER SubjectPublicKeyInfo, in base64.")


async def register(db: Database, person: Person, machine: str, public_key: bytes) -> pb.Credential:
    """In place of the key that the person had for that machine."""
    if not (0 < len(machine) <= 100 and machine.isprintable()):
        raise invalid("A machine's name has 1 to 100 characters, on one line.")
    key = person.new_credential(pb.CREDENTIAL_KIND_DEVICE_KEY)
    # A digest that no secret has.
    key.MergeFrom(
        pb.Credential(id=new_id(), name=machine, public_key=public_key, digest=secrets.token_bytes(32))
    )
    key.created_at.CopyFrom(now())
    async with db.transaction() as tx:
        await accounts.accounts.get(tx, accounts.accounts.c.id == key.account_id, lock=True)
        theirs = (
            credentials.c[name] == getattr(key, name) for name in ("kind", "account_id", "workspace_id")
        )
        held = await credentials.all(tx, *theirs)
        replaced = [each.id for each in held if each.name == machine]
        if len(held) - len(replaced) >= MAX_DEVICE_KEYS:
            raise too_large(f"You have {MAX_DEVICE_KEYS} device keys. Revoke one.")
        await credentials.delete(tx, credentials.c.id.in_(replaced))
        await credentials.add(tx, key)
        await tx.publish(pb.AccessChanged())
    return key


async def admitted(db: Database, credential_id: str, project_id: str) -> Person:
    """Whose credential it is, while it may have a runner in the project."""
    credential = await credentials.find(db, credentials.c.id == credential_id)
    if not credential or accounts.expired(credential):
        raise _shut_out("The runner's key or token has been revoked, or has expired.")
    person = await accounts.holder(db, credential)
    if person.role_in(project_id) < pb.MEMBER_ROLE_DEVELOPER:
        raise forbidden("A runner needs the developer role in the project.")
    return person


async def verify(
    db: Database, key_id: str, project_id: str, signed_at: int, nonce: str, signature: str
) -> None:
    """Uses the signed statement up."""
    is_key = credentials.c.kind == pb.CREDENTIAL_KIND_DEVICE_KEY
    key = await credentials.find(db, credentials.c.id == key_id, is_key) or pb.Credential()
    signed = statement(key_id, project_id, signed_at, nonce)
    try:
        Ed25519PublicKey.from_public_bytes(key.public_key).verify(base64.b64decode(signature), signed)
    except (ValueError, InvalidSignature):
        raise _shut_out("The runner's key has been revoked, or its signature is wrong.") from None
    if not time.time() - CLOCK_TOLERANCE_S <= signed_at <= time.time() + CLOCK_TOLERANCE_S:
        # It passes, since a machine that has just woken sets its clock soon after.
        message = f"The signature's time is more than {CLOCK_TOLERANCE_S} s off. Check the runner's clock."
        raise Refusal(common.ERROR_CODE_TIMEOUT, message)
    use = insert(used).values(digest=hashlib.sha256(signed).digest()).on_conflict_do_nothing()
    if not (await db.execute(use)).rowcount:
        raise _shut_out("This signature has been used. Sign again, with a new nonce.")


async def issue(db: Database, credential_id: str, project_id: str) -> str:
    await admitted(db, credential_id, project_id)
    secret = f"twr_{secrets.token_urlsafe(32)}"
    permit = RunnerPermit(digest=accounts.digest(secret), credential_id=credential_id, project_id=project_id)
    permit.expires_at.FromDatetime(datetime.now(UTC) + PERMIT_LIFETIME)
    await permits.add(db, permit)
    return secret


async def redeem(db: Database, secret: str) -> RunnerPermit:
    valid = (permits.c.digest == accounts.digest(secret), permits.c.expires_at > sa.func.now())
    for permit in await permits.fetch(db, permits.table.delete().where(*valid).returning(permits.table)):
        return permit
    raise _shut_out("The runner's permit is wrong, used, expired or revoked.")


async def forget_old(db: Database) -> None:
    await permits.delete(db, permits.c.expires_at < sa.func.now())
    await db.execute(used.delete().where(used.c.used_at < sa.func.now() - timedelta(hours=1)))

"""Passwords, and the limit on guessing them, which all replicas share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import argon2
import sqlalchemy as sa

from tallyworks.core.database import Database, Transaction
from tallyworks.core.errors import Refusal, invalid
from tallyworks.gateway import accounts
from tallyworks.v1 import accounts_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.accounts_pb2 import Account

MIN_LENGTH = 12
MAX_LENGTH = 1000
MAX_TRIES = 10
WINDOW = timedelta(minutes=15)

_hasher = argon2.PasswordHasher()
# Each hash takes 64 MiB.
_threads = ThreadPoolExecutor(2)
_ENDED_BY_A_CHANGE = (pb.CREDENTIAL_KIND_SIGN_IN, pb.CREDENTIAL_KIND_LINK, pb.CREDENTIAL_KIND_RESET)
_FORGIVE = sa.text("DELETE FROM password_tries WHERE name = lower(:name)")
_COUNT = sa.text("""
    INSERT INTO password_tries VALUES (lower(:name), 1, now()) ON CONFLICT (name) DO UPDATE SET
        tries = CASE WHEN password_tries.since < now() - CAST(:window AS interval) THEN 1
            ELSE password_tries.tries + 1 END,
        since = CASE WHEN password_tries.since < now() - CAST(:window AS interval) THEN now()
            ELSE password_tries.since END
    RETURNING tries
""")


async def hashed(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise invalid(f"A password has {MIN_LENGTH} to {MAX_LENGTH} characters.")
    return await asyncio.get_running_loop().run_in_executor(_threads, _hasher.hash, password)


def _matches(password_hash: str, password: str) -> bool:
    if not password_hash:
        # As slow as a real check, so that the time does not say whether the name exists.
        _hasher.hash(password)
        return False
    try:
        return _hasher.verify(password_hash, password)
    except argon2.exceptions.VerificationError:
        return False


async def check(db: Database, name: str, password: str, wrong: Refusal | None = None) -> Account:
    name, password = name[:200], password[: MAX_LENGTH + 1]
    if (await db.execute(_COUNT, {"name": name, "window": WINDOW})).scalar_one() > MAX_TRIES:
        raise Refusal(common.ERROR_CODE_RATE_LIMITED, "Too many tries for that name. Wait 15 minutes.")
    account = await accounts.named(db, name) or Account()
    if not await asyncio.get_running_loop().run_in_executor(
        _threads, _matches, account.password_hash, password
    ):
        raise wrong or Refusal(common.ERROR_CODE_UNAUTHENTICATED, "The name or the password is wrong.")
    await db.execute(_FORGIVE, {"name": name})
    return account


async def replace(tx: Transaction, account: Account, password_hash: str, keep_id: str = "") -> None:
    """Also ends the account's links and sign-ins, but for the one to keep. Personal tokens stay."""
    account.password_hash = password_hash
    await accounts.accounts.save(tx, account)
    await tx.execute(_FORGIVE, {"name": account.name})
    held = accounts.credentials.c
    await accounts.credentials.delete(
        tx, held.account_id == account.id, held.id != keep_id, held.kind.in_(_ENDED_BY_A_CHANGE)
    )
    await tx.publish(pb.AccessChanged())


async def forget_old_tries(db: Database) -> None:
    old = sa.text("DELETE FROM password_tries WHERE since < now() - CAST(:window AS interval)")
    await db.execute(old, {"window": WINDOW})

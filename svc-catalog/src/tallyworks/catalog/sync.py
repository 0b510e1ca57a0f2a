"""Brings the catalog in line with providers' model lists."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta

import sqlalchemy as sa

from tallyworks.catalog import facts, keys, models, packaged, prices, providers, remote
from tallyworks.catalog.changes import GLOBAL, changing
from tallyworks.catalog.facts import entries, id_of, layered
from tallyworks.catalog.models import curations
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.records import Condition
from tallyworks.core.sealing import Vault
from tallyworks.core.settings import Settings
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

log = logging.getLogger(__name__)

MAX_KEYS_TRIED = 3
_schedule = sa.table("schedule", sa.column("last_sync_at"))


def is_personal(model: pb.Model) -> bool:
    """A list shows the fine-tuned and dedicated models of the key's account, which others must not see."""
    return model.name.startswith("ft:") or (model.provider == "together" and not model.HasField("price"))


def _refreshed(old: pb.Model, fallback: pb.Model) -> pb.Model:
    """The library's latest price replaces its earlier one. Its other facts only fill gaps."""
    latest = pb.Model(price=prices.of(fallback), price_source=fallback.price_source)
    return layered(fallback, old, latest)


def _with(old: pb.Entry, model: pb.Model) -> pb.Entry:
    return pb.Entry(home=old.home, id=old.id, public=old.public, listed=old.listed, model=model)


def reconciled(
    home: str,
    stored: Mapping[str, pb.Entry],
    listed: Mapping[str, pb.Model],
    fallbacks: Mapping[str, pb.Model],
) -> Iterator[tuple[pb.Entry, pb.Entry]]:
    """Each entry that is in the list or has left it, before and after."""
    for model_id, said in listed.items():
        old = stored.get(model_id, pb.Entry())
        model = layered(_refreshed(old.model, fallbacks.get(model_id, pb.Model())), said)
        model.unavailable = False
        yield old, pb.Entry(home=home, id=model_id, public=True, listed=True, model=model)
    for old in stored.values():
        if old.listed and old.id not in listed:
            yield old, _with(old, layered(old.model, pb.Model(unavailable=True)))


def _of(provider: pb.Provider) -> Condition:
    return (entries.c.home == provider.workspace_id) & (models.provider_of(entries.c.id) == provider.name)


class Syncer:
    def __init__(self, db: Database, settings: Settings, vault: Vault) -> None:
        self.db = db
        self.settings = settings
        self.vault = vault

    async def on_request(self, scope: common.Scope, name: str) -> list[pb.SyncLine]:
        if name:
            asked = [await providers.get(self.db, scope.workspace_id, name)]
        else:
            asked = list((await providers.visible(self.db, scope.workspace_id)).values())
        active = await models.load(self.db, scope.workspace_id, curations.c.active)
        used = {name, *(known.provider.name for known in active.values())}
        jobs = []
        for provider in asked:
            key = await keys.paying(self.db, scope, provider)
            jobs.append((provider, [key] if key else [], provider.name in used or not provider.built_in))
        return await asyncio.gather(*(self._sync(*job) for job in jobs))

    async def when_due(self, period: timedelta) -> None:
        """Of all the replicas that ask, one finds it due."""
        now = sa.func.now()
        claim = _schedule.update().where(_schedule.c.last_sync_at <= now - period).values(last_sync_at=now)
        if not (await self.db.execute(claim)).rowcount:
            return
        await self._refresh_library_prices()
        active = sa.select(curations.c.home, models.provider_of(curations.c.id)).where(curations.c.active)
        used = {tuple(row) for row in await self.db.execute(active.distinct())}
        own = [
            one for one in map(providers.completed, await providers.added.all(self.db)) if not one.built_in
        ]
        for provider in [*(one.provider for one in packaged.BUILT_INS.values()), *own]:
            held = await keys.held(self.db, provider)
            line = await self._sync(provider, held, (provider.workspace_id, provider.name) in used)
            if line.skipped == pb.SYNC_SKIP_FAILED:
                log.warning("A model list was not read: %s", line.failure.reason)

    async def _refresh_library_prices(self) -> None:
        """Its prices have dates, and a new release brings new ones."""
        shared = entries.c.home == GLOBAL
        stored = [entry.model for entry in await entries.all(self.db, shared)]
        fallbacks = await facts.fallbacks(
            one for one in stored if one.price_source != pb.PRICE_SOURCE_PROVIDER
        )
        async with changing(self.db, GLOBAL) as tx:
            due = await entries.all(tx, shared, entries.c.id.in_(fallbacks))
            updates = [(old, _with(old, _refreshed(old.model, fallbacks[old.id]))) for old in due]
            await facts.store(tx, GLOBAL, updates)

    async def _sync(self, provider: pb.Provider, held: list[pb.Key], used: bool) -> pb.SyncLine:
        known = packaged.behind(provider)
        if known and provider.built_in:
            # What all workspaces share is not read in a dialect that one of them chose.
            provider = known.provider
        line = pb.SyncLine(provider=provider.name)
        if not provider.lists_models:
            line.skipped = pb.SYNC_SKIP_CANNOT_LIST
        elif not held and provider.needs_key and not (used and known and known.key_check):
            line.skipped = pb.SYNC_SKIP_NO_KEY
        elif not held and not used:
            line.skipped = pb.SYNC_SKIP_NOT_USED
        else:
            try:
                return await self._apply(provider, await self._fetch(provider, held))
            except Refusal as refusal:
                refused = refusal.code == common.ERROR_CODE_FORBIDDEN
                line.skipped = pb.SYNC_SKIP_FAILED
                line.failure.origin = common.ORIGIN_POLICY if refused else common.ORIGIN_INFRA
                line.failure.code = refusal.code
                line.failure.reason = refusal.message
        return line

    async def _fetch(self, provider: pb.Provider, held: list[pb.Key]) -> list[pb.Model]:
        """One person's dead key does not stop the list that everyone shares."""
        key, *others = sorted(held, key=lambda key: key.id, reverse=True)[:MAX_KEYS_TRIED] or [pb.Key()]
        try:
            secret = self.vault.open(key.sealed, provider.url) if held else ""
            async with remote.asking(self.settings, provider, secret) as server:
                return await server.models()
        except Refusal as refusal:
            if others and refusal.code in (common.ERROR_CODE_KEY_REJECTED, common.ERROR_CODE_NO_KEY):
                return await self._fetch(provider, others)
            raise

    async def _apply(self, provider: pb.Provider, answer: Iterable[pb.Model]) -> pb.SyncLine:
        listed = {}
        for model in answer:
            model.provider = provider.name
            if not (provider.built_in and is_personal(model)):
                listed[id_of(model)] = model
        fallbacks = await facts.fallbacks(listed.values()) if provider.built_in else {}
        async with changing(self.db, provider.workspace_id) as tx:
            stored = {entry.id: entry for entry in await entries.all(tx, _of(provider))}
            updates = list(reconciled(provider.workspace_id, stored, listed, fallbacks))
            await facts.store(tx, provider.workspace_id, updates)
        return pb.SyncLine(
            provider=provider.name,
            found=len(listed),
            added=sum(new.public > old.public for old, new in updates),
            returned=sum(new.model.unavailable < old.model.unavailable for old, new in updates),
            made_unavailable=sum(new.model.unavailable > old.model.unavailable for old, new in updates),
        )

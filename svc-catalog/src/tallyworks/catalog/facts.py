"""What providers, the packaged table and the price library say of models, and which of them wins."""

import re
from collections.abc import Iterable

from tallyworks.catalog import library, prices
from tallyworks.catalog.changes import GLOBAL, changing
from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.core.database import Database, Queries
from tallyworks.core.records import Records
from tallyworks.v1 import catalog_pb2 as pb

NAME = re.compile(r"(?! )[^\x00-\x1f\x7f]{1,240}(?<! )")

entries = Records(pb.Entry, "entries", key="home id", columns="public")

_STRENGTH = (
    pb.PRICE_SOURCE_UNSPECIFIED,
    pb.PRICE_SOURCE_LIBRARY,
    pb.PRICE_SOURCE_PROVIDER,
    pb.PRICE_SOURCE_TYPED,
)


def id_of(model: pb.Model) -> str:
    return f"{model.provider}/{model.name}"


def layered(*layers: pb.Model) -> pb.Model:
    """A later layer wins where it says something, but a price never yields to one from a weaker source."""
    model = pb.Model()
    for layer in layers:
        model.MergeFrom(layer)
    strongest = max(reversed(layers), key=lambda layer: _STRENGTH.index(layer.price_source))
    model.ClearField("price")
    model.MergeFrom(pb.Model(price=prices.of(strongest)))
    model.price_source = strongest.price_source
    model.price_varies = strongest.price_varies
    return model


async def fallbacks(models: Iterable[pb.Model]) -> dict[str, pb.Model]:
    """What is known offline of built-in providers' models, by id."""
    models = list(models)
    known = await library.look_up(models)
    found = {}
    for model in models:
        built_in = BUILT_INS[model.provider]
        facts = known.get((model.provider, model.name), pb.Model(provider=model.provider, name=model.name))
        facts.MergeFrom(built_in.every_model)
        facts.MergeFrom(built_in.models.get(model.name, pb.Model()))
        if built_in.free:
            facts.price.rates.SetInParent()
            facts.price_source = pb.PRICE_SOURCE_PROVIDER
        elif facts.HasField("price"):
            facts.price_source = pb.PRICE_SOURCE_LIBRARY
        found[id_of(model)] = facts
    return found


async def store(db: Queries, home: str, updates: Iterable[tuple[pb.Entry, pb.Entry]]) -> None:
    """Takes pairs of an old entry and its new form, and writes those that differ."""
    changed = [(old, new) for old, new in updates if new != old]
    await entries.save_all(db, [new for _, new in changed])
    await prices.record(db, home, [(new, old.model, new.model) for old, new in changed])


async def ensure(db: Database, home: str, models: Iterable[pb.Model]) -> None:
    """Makes an entry for each of these names that has none."""
    absent = {id_of(model): pb.Model(provider=model.provider, name=model.name) for model in models}
    for entry in await entries.all(db, entries.c.home == home, entries.c.id.in_(absent)):
        del absent[entry.id]
    if not absent:
        return
    known = absent if home else await fallbacks(absent.values())
    async with changing(db, home) as tx:
        for model_id, model in known.items():
            public = not home and model.name in BUILT_INS[model.provider].models
            entry = pb.Entry(home=home, id=model_id, public=public, model=model)
            if await entries.add(tx, entry):
                await prices.record(tx, home, [(entry, pb.Model(), model)])


async def stock(db: Database) -> None:
    """Enters the packaged models. This waits for its first use, which keeps the library out of start-up."""
    await ensure(db, GLOBAL, [model for one in BUILT_INS.values() for model in one.models.values()])

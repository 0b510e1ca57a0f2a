"""Finding a rule, story or ticket by its id, its key or its title."""

from collections.abc import Collection
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from tallyworks.backlog import checks
from tallyworks.backlog.tables import among, count, current, rules, stories, tickets
from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal, conflict
from tallyworks.core.records import Condition, Records
from tallyworks.v1.backlog_pb2 import Ticket
from tallyworks.v1.common_pb2 import ERROR_CODE_ALREADY_EXISTS
from tallyworks.v1.rules_pb2 import Rule
from tallyworks.v1.stories_pb2 import Story

R = TypeVar("R", Rule, Story, Ticket)

EXAMPLES = 12


def named(records: Records[Any], references: Collection[str]) -> Condition:
    names = [reference.strip() for reference in references]
    titled: Condition
    if records is tickets:
        lowered = [name.lower() for name in names]
        keyed = among(sa.func.lower(tickets.c.key), lowered)
        titled = among(tickets.c.title, names) | among(sa.func.lower(tickets.c.title), lowered)
    else:
        keyed = among(records.c.key, map(str.upper, names))
        titled = among(records.c.folded_title, map(checks.folded, names))
    return among(records.c.id, names) | keyed | titled


class Index(Generic[R]):
    """An id or a key outranks a title, and what is archived has no title."""

    def __init__(self, records: Collection[R]) -> None:
        self._keys: dict[str, R] = {name.lower(): each for each in records for name in (each.id, each.key)}
        self._titles: dict[str, list[R]] = {}
        for each in records:
            if isinstance(each, Rule) or not each.archived:
                self._titles.setdefault(checks.folded(each.title), []).append(each)

    def find(self, reference: str) -> R | None:
        if keyed := self._keys.get(reference.strip().lower()):
            return keyed
        titled = self._titles.get(checks.folded(reference), [])
        if len(titled) > 1:
            keys = checks.listed([each.key for each in titled])
            raise conflict(f"Several tickets are titled {reference!r}. Use a key: {keys}.")
        return titled[0] if titled else None


async def index(db: Queries, records: Records[R], project_id: str, references: Collection[str]) -> Index[R]:
    if not references:
        return Index([])
    return Index(await records.all(db, records.c.project_id == project_id, named(records, references)))


async def choices(db: Queries, project_id: str, *kinds: Records[Any]) -> str:
    """What a reference could have been."""
    sentences = ["Use a key or an exact title."]
    for records in kinds:
        where = current(records, project_id)
        first = await records.fetch(db, records.select(where).limit(EXAMPLES // len(kinds)))
        names = ", ".join(f"{each.key} {checks.cut(each.title, 60)!r}" for each in first)
        more = await count(db, records, where) - len(first)
        rest = f" and {more:,} more" if more else ""
        what = records.table.name
        sentences.append(f"The {what} are {names}{rest}." if first else f"There are no {what} yet.")
    return " ".join(sentences)


async def get_all(db: Queries, records: Records[R], project_id: str, references: Collection[str]) -> list[R]:
    """In the order given, and each once."""
    known = await index(db, records, project_id, references)
    found = {}
    for reference in references:
        record = known.find(reference)
        if record is None:
            what = records.message.DESCRIPTOR.name.lower()
            raise checks.unknown(what, reference, await choices(db, project_id, records))
        found[record.id] = record
    return list(found.values())


async def get(db: Queries, records: Records[R], project_id: str, reference: str) -> R:
    return (await get_all(db, records, project_id, [reference]))[0]


async def give_title(db: Queries, record: Rule | Story, title: str) -> None:
    records: Records[Any] = rules if isinstance(record, Rule) else stories
    what = record.DESCRIPTOR.name.lower()
    record.title = checks.line(f"The {what}'s title", title)
    record.folded_title = checks.folded(record.title)
    same = (records.c.folded_title == record.folded_title, records.c.id != record.id)
    if twin := await records.find(db, current(records, record.project_id), *same):
        raise Refusal(
            ERROR_CODE_ALREADY_EXISTS,
            f"The {what} {twin.key} already has the title {twin.title!r}. "
            f"Change {twin.key} if it is the same {what}, or else choose a title that tells them apart.",
        )

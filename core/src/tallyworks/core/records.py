"""Tables whose rows are protobuf messages.

The fields named as columns are real columns, and the others share one `body` column. The service's migrations
define the table, so its constraints and indexes are written there and nowhere else.
"""

from collections.abc import Sequence
from datetime import UTC
from operator import itemgetter
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy.dialects.postgresql import ARRAY, insert

from tallyworks.core.database import Queries
from tallyworks.core.errors import not_found
from tallyworks.core.names import enum_names
from tallyworks.v1.common_pb2 import Page

M = TypeVar("M", bound=Message)
Condition = sa.ColumnElement[bool]

MAX_PAGE = 200


def now() -> Timestamp:
    moment = Timestamp()
    moment.GetCurrentTime()
    return moment


def replaced(message: M, **fields: object) -> M:
    """A copy with these fields in place of its own. None leaves one unset."""
    return type(message)(**{field.name: value for field, value in message.ListFields()} | fields)


class EnumName(sa.TypeDecorator[int]):
    """A protobuf enum, stored by name so that SQL and its constraints stay readable."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, field: FieldDescriptor) -> None:
        super().__init__()
        self.field = field
        assert field.enum_type
        self._names = enum_names(field.enum_type)
        self._numbers = {name: number for number, name in self._names.items()}

    def process_bind_param(self, value: int | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else self._names[value]

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else self._numbers[value]


def _column_type(field: FieldDescriptor) -> sa.types.TypeEngine[Any]:
    if field.is_repeated:
        assert field.type == field.TYPE_STRING, f"{field.name} belongs in the body"
        return ARRAY(sa.Text)
    if field.enum_type:
        return EnumName(field)
    if field.message_type:
        assert field.message_type.name == "Timestamp", f"{field.name} belongs in the body"
        return sa.DateTime(timezone=True)
    plain: dict[int, sa.types.TypeEngine[Any]] = {
        field.TYPE_STRING: sa.Text(),
        field.TYPE_BYTES: sa.LargeBinary(),
        field.TYPE_BOOL: sa.Boolean(),
    }
    return plain.get(field.type, sa.BigInteger())


class Records(Generic[M]):
    """`key` and `columns` are field names, separated by spaces. An unset optional field is NULL."""

    def __init__(self, message: type[M], table: str, *, key: str = "id", columns: str = "") -> None:
        self.message = message
        self._key = key.split()
        self._fields: list[Any] = [
            message.DESCRIPTOR.fields_by_name[name] for name in self._key + columns.split()
        ]
        self.table = sa.Table(
            table,
            sa.MetaData(),
            *(sa.Column(field.name, _column_type(field)) for field in self._fields),
            sa.Column("body", sa.LargeBinary),
        )
        self.c = self.table.c
        self._names = [field.name for field in self._fields]
        self._read = itemgetter("body", *self._names)
        adding = insert(self.table)
        changes = {column.name: column for column in adding.excluded if column.name not in self._key}
        self._add = adding.on_conflict_do_nothing()
        self._save = adding.on_conflict_do_update(index_elements=self._key, set_=changes)

    def values(self, record: M) -> dict[str, Any]:
        body = self.message()
        body.CopyFrom(record)
        row = {}
        for field in self._fields:
            value = getattr(record, field.name)
            if field.has_presence and not record.HasField(field.name):
                value = None
            elif field.is_repeated:
                value = list(value)
            elif field.message_type:
                value = value.ToDatetime(UTC)
            row[field.name] = value
            body.ClearField(field.name)
        return row | {"body": body.SerializeToString()}

    def load(self, row: sa.Row[Any]) -> M:
        return self._built(*self._read(row._mapping))

    def _built(self, body: bytes, *values: Any) -> M:
        record = self.message(**dict(zip(self._names, values, strict=True)))
        record.MergeFromString(body)
        return record

    def select(self, *where: Condition) -> sa.Select[Any]:
        return self.table.select().where(*where).order_by(*(self.c[name] for name in self._key))

    async def fetch(self, db: Queries, statement: sa.Executable) -> list[M]:
        result = await db.execute(statement)
        # By place, which is several times quicker than by name.
        read = itemgetter(*self._read({name: place for place, name in enumerate(result.keys())}))
        return [self._built(*read(row)) for row in result.all()]

    async def all(self, db: Queries, *where: Condition) -> list[M]:
        return await self.fetch(db, self.select(*where))

    async def find(self, db: Queries, *where: Condition, lock: bool = False) -> M | None:
        statement = self.select(*where).limit(1)
        found = await self.fetch(db, statement.with_for_update() if lock else statement)
        return found[0] if found else None

    async def get(self, db: Queries, *where: Condition, lock: bool = False) -> M:
        record = await self.find(db, *where, lock=lock)
        if record is None:
            raise not_found(self.message.DESCRIPTOR.name.lower())
        return record

    async def page(self, db: Queries, page: Page, *where: Condition) -> tuple[list[M], str]:
        """One page and the next one's cursor. The last key column is text, and `where` fixes the others."""
        size = page.size or MAX_PAGE
        last = self._key[-1]
        found = await self.fetch(db, self.select(*where, self.c[last] > page.after).limit(size + 1))
        return found[:size], getattr(found[size - 1], last) if len(found) > size else ""

    async def add(self, db: Queries, record: M) -> bool:
        """Inserts the record. False if it clashes with one that is there."""
        return (await db.execute(self._add, self.values(record))).rowcount == 1

    async def save(self, db: Queries, record: M) -> None:
        await db.execute(self._save, self.values(record))

    async def save_all(self, db: Queries, records: Sequence[M]) -> None:
        if records:
            await db.execute(self._save, [self.values(record) for record in records])

    async def delete(self, db: Queries, *where: Condition) -> int:
        return (await db.execute(self.table.delete().where(*where))).rowcount

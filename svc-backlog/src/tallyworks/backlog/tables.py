"""The tables that several features share."""

from collections.abc import Iterable
from typing import Any, TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message
from sqlalchemy.dialects.postgresql import ARRAY

from tallyworks.core.database import Queries
from tallyworks.core.records import Condition, Records
from tallyworks.v1.backlog_pb2 import Question, Ticket
from tallyworks.v1.rules_pb2 import Rule
from tallyworks.v1.stories_pb2 import Story

M = TypeVar("M", bound=Message)

tickets = Records(
    Ticket,
    "tickets",
    columns="project_id key title kind path story_id module first_in_module depends_on archived "
    "state run_id branch commit started_at merged_at",
)
questions = Records(Question, "questions", columns="project_id key form_id folded_text affects answer")
rules = Records(Rule, "rules", columns="project_id key title folded_title")
stories = Records(
    Story,
    "stories",
    columns="project_id key title folded_title epic folded_epic rule_keys modules state proposed archived",
)
# The runs that have claimed a ticket.
claimers = sa.table("claimers", sa.column("project_id"), sa.column("run_id"))


def among(column: sa.ColumnElement[Any], values: Iterable[str]) -> Condition:
    """One parameter however many values there are, where `IN` takes one for each."""
    return column == sa.any_(sa.literal(list(values), ARRAY(sa.Text)))


def current(records: Records[Any], project_id: str) -> Condition:
    """The project's rows, less the archived ones."""
    in_project = records.c.project_id == project_id
    return in_project & ~records.c.archived if "archived" in records.c else in_project


async def newest(db: Queries, records: Records[M], limit: int, *where: Condition) -> list[M]:
    statement = records.table.select().where(*where).order_by(records.c.id.desc())
    return await records.fetch(db, statement.limit(limit))


async def count(db: Queries, records: Records[Any], *where: Condition) -> int:
    counted = await db.execute(sa.select(sa.func.count()).select_from(records.table).where(*where))
    return int(counted.scalar_one())

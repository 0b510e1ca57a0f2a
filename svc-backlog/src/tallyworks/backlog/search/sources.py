"""Keeps the passages in step with their sources."""

import asyncio
import hashlib
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from tallyworks.backlog import versions
from tallyworks.backlog.search import passages
from tallyworks.backlog.tables import questions, rules
from tallyworks.core.database import Database, Queries
from tallyworks.v1 import search_pb2 as pb

# No path starts with a slash, so a record's name cannot be a file's.
RECORD = "/"

_VERSIONS = sa.text("SELECT name, version FROM sources WHERE project_id = :project_id AND kind = ANY(:kinds)")
_REMOVE = sa.text("DELETE FROM sources WHERE project_id = :project_id AND name = ANY(:names)")
_PUT = sa.text("""
    WITH new AS (
        SELECT * FROM unnest(
            CAST(:digests AS bytea[]), CAST(:positions AS integer[]), CAST(:headings AS text[]),
            CAST(:texts AS text[])
        ) AS new (digest, position, heading, text)
    ), source AS (
        INSERT INTO sources VALUES (:project_id, :name, :kind, :version, (SELECT count(*) FROM new))
        ON CONFLICT (project_id, name) DO UPDATE SET version = excluded.version, passages = excluded.passages
    ), gone AS (
        DELETE FROM passages
        WHERE project_id = :project_id AND source = :name AND digest NOT IN (SELECT digest FROM new)
    )
    INSERT INTO passages (project_id, source, digest, position, heading, text)
    SELECT :project_id, :name, * FROM new
    ON CONFLICT (project_id, source, digest) DO UPDATE SET position = excluded.position
    WHERE passages.position <> excluded.position
""")
# Every change to a record adds a version or an answer, so their count is the version of all of them.
_CHANGES = sa.text("""
    SELECT (SELECT count(*) FROM versions WHERE project_id = :project_id AND artifact ~ '^(R[0-9]|brief)')
        + (SELECT count(answer) FROM questions WHERE project_id = :project_id) AS changes,
        (SELECT version FROM sources WHERE project_id = :project_id AND name = '/') AS indexed
""")


async def known(db: Queries, project_id: str, kinds: Iterable[int]) -> dict[str, str]:
    rows = await db.execute(_VERSIONS, {"project_id": project_id, "kinds": list(kinds)})
    return {row.name: row.version for row in rows}


def _row(project_id: str, source: pb.SourceText) -> dict[str, object]:
    found: dict[bytes, passages.Passage] = {}
    for start, text in sorted(source.parts.items()):
        for each in passages.cut(source.title.replace("\0", ""), text):
            position = start if source.kind == pb.SOURCE_KIND_CHAT else each.line
            digest = hashlib.sha256(f"{each.heading}\0{each.text}".encode()).digest()[:16]
            found.setdefault(digest, each._replace(line=position))
    return {
        "project_id": project_id,
        "name": source.name,
        "kind": source.kind,
        "version": source.version,
        "digests": list(found),
        "positions": [each.line for each in found.values()],
        "headings": [each.heading for each in found.values()],
        "texts": [each.text for each in found.values()],
    }


async def put(
    db: Database, project_id: str, sources: Sequence[pb.SourceText], removed: Iterable[str]
) -> None:
    rows = await asyncio.to_thread(lambda: [_row(project_id, source) for source in sources])
    async with db.transaction() as tx:
        await tx.take_turn(f"sources/{project_id}")
        await tx.execute(_REMOVE, {"project_id": project_id, "names": list(removed)})
        if rows:
            await tx.execute(_PUT, rows)


async def take_in_records(db: Database, project_id: str) -> None:
    """The backlog's own: the brief, the rules and the decisions."""
    seen = (await db.execute(_CHANGES, {"project_id": project_id})).one()
    if str(seen.changes) == seen.indexed:
        return
    texts = {"brief": ("The brief", (await versions.latest(db, project_id, versions.BRIEF)).brief.text)}
    for rule in await rules.all(db, rules.c.project_id == project_id):
        texts[rule.key] = rule.title, rule.description
    for each in await questions.all(
        db, questions.c.project_id == project_id, questions.c.answer.is_not(None)
    ):
        texts[each.key] = "A decision", f"{each.text}\n{each.answer}"
    before = await known(db, project_id, [pb.SOURCE_KIND_RECORD])
    sources = [pb.SourceText(name=RECORD, version=str(seen.changes))]
    for name, (title, text) in texts.items():
        version = hashlib.sha256(f"{title}\0{text}".encode()).hexdigest()
        if before.get(RECORD + name) != version:
            parts = {1: text or title} if text or name != "brief" else {}
            sources.append(
                pb.SourceText(
                    kind=pb.SOURCE_KIND_RECORD, name=RECORD + name, version=version, title=title, parts=parts
                )
            )
    await put(db, project_id, sources, ())

"""Ranks passages by their words. PostgreSQL's own ranking does not know that a rare word says more."""

import sqlalchemy as sa

from tallyworks.core.database import Database

MAX_TERMS = 24
# A word that is in more passages than this says little, and counts only together with all the others.
COMMON = 1000

_RANK = sa.text("""
    WITH lexemes AS (
        SELECT CAST(array_to_tsvector(ARRAY[lexeme]) AS text) AS term
        FROM unnest(to_tsvector('english', :text)) LIMIT :max_terms
    ), terms AS (
        SELECT CAST(term AS tsquery), false AS whole FROM lexemes
        UNION ALL SELECT CAST(string_agg(term, ' & ') AS tsquery), true FROM lexemes
    ), hits AS (
        SELECT id, whole, weight, count(*) OVER (PARTITION BY term, whole) AS found
        FROM terms, LATERAL (
            SELECT id, ts_rank(words, CAST(replace(CAST(term AS text), ' & ', ' | ') AS tsquery), 1) AS weight
            FROM passages
            WHERE words @@ (term && CAST(quote_literal('in ' || :project_id) AS tsquery)) LIMIT :common + 1
        ) AS hit
        WHERE term IS NOT NULL
    ), total AS (SELECT sum(passages) AS total FROM sources WHERE project_id = :project_id)
    SELECT id FROM hits, total WHERE whole OR found <= :common
    GROUP BY id ORDER BY sum(weight * ln(1 + (total - found + 0.5) / (found + 0.5))) DESC, id LIMIT :limit
""")


async def ranked(db: Database, project_id: str, text: str, limit: int) -> list[int]:
    values = {
        "project_id": project_id,
        "text": text,
        "limit": limit,
        "common": COMMON,
        "max_terms": MAX_TERMS,
    }
    async with db.transaction() as tx:
        # The planner cannot see how rare a word is here, and would hope to meet enough early in the table.
        await tx.execute(sa.text("SET LOCAL enable_seqscan = off"))
        return list((await tx.execute(_RANK, values)).scalars())

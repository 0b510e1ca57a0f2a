"""The index's gRPC surface: one search, with its results and their votes."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from tallyworks.backlog import projects
from tallyworks.backlog.search import sources, words
from tallyworks.backlog.search.meaning import Meaning
from tallyworks.core.errors import Refusal, invalid
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.v1 import search_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND, Empty
from tallyworks.v1.search_pb2_grpc import IndexServiceServicer

CANDIDATES = 50
# The constant of reciprocal rank fusion. The smaller it is, the more a first place in either list counts.
FUSION = 60

_SHOWN = sa.text("""
    WITH shown AS (
        SELECT :search_id || '-' || row_number() OVER (ORDER BY place) AS id, place,
            digest, kind, source, position, heading, text
        FROM unnest(CAST(:ids AS bigint[])) WITH ORDINALITY AS ranked (id, place)
        JOIN passages USING (id) JOIN sources ON (sources.project_id, name) = (passages.project_id, source)
        WHERE passages.project_id = :project_id AND source <> :asked_in ORDER BY place LIMIT :limit
    ), kept AS (INSERT INTO results SELECT id, :project_id, digest FROM shown)
    SELECT id, kind, ltrim(source, '/') AS source, position, heading, text, tally.* FROM shown, LATERAL (
        SELECT count(*) FILTER (WHERE helpful) AS helpful, count(*) FILTER (WHERE NOT helpful) AS unhelpful
        FROM votes WHERE project_id = :project_id AND digest = shown.digest
    ) AS tally ORDER BY place
""")
_VOTE = sa.text("""
    INSERT INTO votes SELECT project_id, digest, id, :actor, :helpful FROM results
    WHERE id = :result_id AND project_id = :project_id
    ON CONFLICT (project_id, digest, result_id, actor) DO UPDATE SET helpful = excluded.helpful
""")
_FORGET = sa.text("DELETE FROM results WHERE created_at < now() - interval '30 days'")


def fused(*rankings: Sequence[int]) -> list[int]:
    """Only places count, because a word's score and a distance have no common scale."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, passage in enumerate(ranking, 1):
            scores[passage] += 1 / (FUSION + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)


class Index(IndexServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        self.db = runtime.db
        self.meaning = Meaning(runtime)
        runtime.every(3600, lambda: self.db.execute(_FORGET))

    async def ListSources(self, request: pb.ListSourcesRequest, context: Context) -> pb.ListSourcesResponse:
        return pb.ListSourcesResponse(
            versions=await sources.known(self.db, request.scope.project_id, request.kinds)
        )

    async def PutSources(self, request: pb.PutSourcesRequest, context: Context) -> Empty:
        await sources.put(self.db, request.scope.project_id, request.sources, request.removed)
        return Empty()

    async def SearchIndex(self, request: pb.SearchRequest, context: Context) -> pb.SearchAnswer:
        scope, text = request.scope, request.text.replace("\0", " ").strip()
        if not text:
            raise invalid("Give a question, or some words, to search for.")
        project = await projects.get(self.db, scope)
        await sources.take_in_records(self.db, project.id)
        (by_meaning, short), by_words = await asyncio.gather(
            asyncio.sleep(0, ([], ""))
            if request.mode == pb.SEARCH_MODE_WORDS
            else self.meaning.ranked(scope, text, CANDIDATES),
            words.ranked(
                self.db, project.id, "" if request.mode == pb.SEARCH_MODE_MEANING else text, CANDIDATES
            ),
        )
        answer = pb.SearchAnswer(id=secrets.token_hex(6), degraded=filter(None, [short]))
        values = {
            "search_id": answer.id,
            "project_id": project.id,
            "ids": fused(by_meaning, by_words),
            "asked_in": sources.RECORD + scope.session_id,
            "limit": request.limit,
        }
        for row in (await self.db.execute(_SHOWN, values)).mappings():
            answer.results.add(**row)
        return answer

    async def RateResult(self, request: pb.RateResultRequest, context: Context) -> Empty:
        scope = request.scope
        values = {"project_id": scope.project_id, "actor": scope.actor.id, "helpful": request.helpful}
        if not (await self.db.execute(_VOTE, values | {"result_id": request.result_id.strip()})).rowcount:
            raise Refusal(
                ERROR_CODE_NOT_FOUND,
                f"No result has the id {request.result_id!r}. Give one exactly as a search of this project "
                "showed it in the last 30 days, with its dash and its number.",
            )
        return Empty()

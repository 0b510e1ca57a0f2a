"""Hands what has changed in the repository's docs and in the chats to the index, and then searches it."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

import sqlalchemy as sa

from tallyworks.core.cache import Cache
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import Context
from tallyworks.execution import log
from tallyworks.execution.git import browsing, changes
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.services import Services
from tallyworks.v1 import search_pb2 as pb
from tallyworks.v1.browsing_pb2 import ENTRY_KIND_FILE
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Scope
from tallyworks.v1.log_pb2 import SessionEvent
from tallyworks.v1.search_pb2_grpc import SearchServiceServicer

MAX_FILE_BYTES = 512 * 1024
MAX_FILES = 10_000
BATCH = 16
# Its answers only repeat what it found, and its questions would match themselves.
LIBRARIAN = "librarian"

_DOCUMENT = re.compile(
    r"\.(md|mdx|markdown|rst|adoc)$|(^|/)readme(\.txt)?$|(^|/)docs?/.*\.txt$", re.IGNORECASE
)
_NOT_OURS = re.compile(r"(^|/)(node_modules|vendor|third_party)/")
_DECISION = re.compile(r"(^|/)(decisions|adrs?)/", re.IGNORECASE)
_CHATS = sa.text("SELECT id, last_number FROM sessions WHERE project_id = :project_id AND purpose = 'chat'")
_SAID = log.events.c.type.in_(("chat_started", "message_posted", "message_cancelled", "model_answered"))

Loader = Callable[[Sequence[str]], Awaitable[list[pb.SourceText]]]

# By project and what was indexed: a commit, or the chats' lengths. They save asking the index.
_indexed: Cache[str] = Cache(lifetime_s=120)
_remote_tips: Cache[str] = Cache(lifetime_s=60)


async def _sync(
    services: Services,
    scope: Scope,
    kinds: list[pb.SourceKind.ValueType],
    now: Mapping[str, str],
    load: Loader,
) -> str:
    """`now` has each source's version. Each batch is kept as it comes."""
    known = (await services.index.ListSources(pb.ListSourcesRequest(scope=scope, kinds=kinds))).versions
    if removed := set(known) - set(now):
        await services.index.PutSources(pb.PutSourcesRequest(scope=scope, removed=removed))
    changed = [name for name, version in now.items() if known.get(name) != version]
    for start in range(0, len(changed), BATCH):
        sources = await load(changed[start : start + BATCH])
        for source in sources:
            source.version = now[source.name]
        await services.index.PutSources(pb.PutSourcesRequest(scope=scope, sources=sources))
    return ""


async def _sync_documents(services: Services, scope: Scope, mirror: Mirror, commit: str) -> str:
    """Says what was left out, if anything."""
    entries, cut = await browsing.entries_at(mirror, commit, [], "-r")
    documents = [each for each in entries if _DOCUMENT.search(each.path) and not _NOT_OURS.search(each.path)]
    kept = [each for each in documents if each.kind == ENTRY_KIND_FILE and each.size_bytes <= MAX_FILE_BYTES][
        :MAX_FILES
    ]
    blobs = {each.path: each.blob for each in kept}

    async def load(paths: Sequence[str]) -> list[pb.SourceText]:
        content = await changes.blobs(mirror, {blobs[path] for path in paths})
        return [
            pb.SourceText(
                kind=pb.SOURCE_KIND_DECISION if _DECISION.search(path) else pb.SOURCE_KIND_DOCUMENT,
                name=path,
                title=re.sub(r"[-_]", " ", path.rpartition("/")[2].partition(".")[0]),
                parts={1: content[blobs[path]].decode("utf-8-sig", errors="replace")},
            )
            for path in paths
        ]

    await _sync(services, scope, [pb.SOURCE_KIND_DOCUMENT, pb.SOURCE_KIND_DECISION], blobs, load)
    if cut or len(kept) < sum(each.kind == ENTRY_KIND_FILE for each in documents):
        return f"Documents over {MAX_FILE_BYTES >> 10} KiB, or beyond the first {MAX_FILES:,}, were left out."
    return ""


def _conversation(name: str, events: Sequence[SessionEvent]) -> pb.SourceText:
    source = pb.SourceText(kind=pb.SOURCE_KIND_CHAT, name=name)
    for event in events:
        source.title = event.chat_started.title or source.title
        source.parts.pop(event.message_cancelled.number, None)
        written = event.message_posted.text if event.actor.kind == ACTOR_KIND_USER else ""
        text = written or event.model_answered.message.text
        if text and LIBRARIAN not in (event.message_posted.agent, event.model_answered.agent):
            source.parts[event.number] = text
    return source


async def _sync_chats(services: Services, scope: Scope, lengths: Mapping[str, str]) -> str:
    async def load(names: Sequence[str]) -> list[pb.SourceText]:
        logs = defaultdict(list)
        ids = [name.removeprefix("/") for name in names]
        for event in await log.read_where(services.db, log.events.c.session_id.in_(ids), _SAID):
            logs[f"/{event.session_id}"].append(event)
        return [_conversation(name, events) for name, events in logs.items()]

    return await _sync(services, scope, [pb.SOURCE_KIND_CHAT], lengths, load)


async def search(services: Services, request: pb.SearchRequest) -> pb.SearchAnswer:
    scope = request.scope
    project = await services.project(scope)
    rows = await services.db.execute(_CHATS, {"project_id": project.id})
    # No path starts with a slash, so a chat's name cannot be a file's.
    lengths = {f"/{row.id}": str(row.last_number) for row in rows}
    await _indexed.get(
        (project.id, hash(frozenset(lengths.items()))), partial(_sync_chats, services, scope, lengths)
    )
    short = ""
    if project.repository:
        mirror = services.origins.mirror(scope, project.repository)
        tip = partial(browsing.commit_of, mirror)
        try:
            commit = await (_remote_tips.get(project.id, tip) if mirror.is_remote else tip())
            short = await _indexed.get(
                (project.id, commit), partial(_sync_documents, services, scope, mirror, commit)
            )
        except Refusal as refusal:
            short = f"The documents are as they were at the last search. {refusal.message}"
    answer: pb.SearchAnswer = await services.index.SearchIndex(request, timeout=60)
    answer.degraded.extend(filter(None, [short]))
    return answer


class Search(SearchServiceServicer):
    def __init__(self, services: Services) -> None:
        self.services = services

    async def Search(self, request: pb.SearchRequest, context: Context) -> pb.SearchAnswer:
        return await search(self.services, request)

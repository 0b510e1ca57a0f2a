"""A pull request's twin on a host: opening it, keeping its evidence current, and taking its comments."""

import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import UTC, timedelta

import sqlalchemy as sa

from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal, conflict
from tallyworks.core.records import Condition, Records, now, replaced
from tallyworks.execution import log
from tallyworks.execution.hosts.api import HostError
from tallyworks.execution.hosts.base import Comment, Host, Pull
from tallyworks.execution.pull_requests import descriptions, store
from tallyworks.execution.pull_requests.agreement import only_agrees
from tallyworks.execution.run import steering
from tallyworks.execution.services import Services
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.log_pb2 import TicketReport
from tallyworks.v1.repositories_pb2 import HostedPull

MAX_MESSAGE_CHARACTERS = 20_000

links = Records(HostedPull, "hosted_pulls", key="project_id ticket_id", columns="due_at looked_at changed_at")


def turn(db: Database, ticket_id: str) -> AbstractAsyncContextManager[None]:
    """Hosts have no conditional write. So whoever describes a pull request reads and writes in one turn."""
    return db.long_turn(f"description/{ticket_id}")


def of_ticket(project_id: str, ticket_id: str) -> Condition:
    return (links.c.project_id == project_id) & (links.c.ticket_id == ticket_id)


async def hasten(db: Queries, project_id: str, pause_s: float) -> None:
    """Has each next look at a project's host come as soon as `pause_s` after the last."""
    soonest = links.c.looked_at + timedelta(seconds=pause_s)
    later = (links.c.project_id == project_id, links.c.due_at > soonest)
    await db.execute(links.table.update().where(*later).values(due_at=soonest))


async def wake(db: Queries, project_id: str, ticket_id: str) -> None:
    await db.execute(
        links.table.update().where(of_ticket(project_id, ticket_id)).values(due_at=sa.func.now())
    )


async def rest(db: Queries, seen: HostedPull) -> None:
    """No more looks, unless another commit has been offered meanwhile."""
    same = (of_ticket(seen.project_id, seen.ticket_id), links.c.changed_at == seen.changed_at.ToDatetime(UTC))
    await db.execute(links.table.update().where(*same).values(due_at=None))


async def _section(services: Services, pull_request: pb.PullRequest, issue: int) -> str:
    own = (log.events.c.ticket_id == pull_request.ticket_id, log.events.c.type == "ticket_reported")
    latest = await log.read(services.db, pull_request.run_id, *own, limit=1, latest=True)
    return descriptions.section(pull_request, latest[0].ticket_reported if latest else TicketReport(), issue)


async def _describe(host: Host, pull: Pull, ours: str) -> None:
    if body := descriptions.revised(pull.body, ours):
        await host.describe(pull.number, body)


async def offer(services: Services, scope: common.Scope, host: Host, pull_request: pb.PullRequest) -> str:
    """Opens it there, unless it is open. Returns its page. It needs the `turn`, and can be repeated."""
    ids = {"project_id": pull_request.project_id, "ticket_id": pull_request.ticket_id}
    (ticket,) = await services.tickets(scope, [pull_request.ticket_id])
    # A key such as #12 may be another tracker's, so only the link that an import left counts.
    imported = re.search(rf"^{re.escape(host.issue_pages)}(\d{{1,9}})\Z", ticket.description, re.MULTILINE)
    issue = int(imported[1]) if imported else 0
    ours = await _section(services, pull_request, issue)

    earlier = await links.find(services.db, of_ticket(**ids))
    known = earlier and earlier.issue_pages == host.issue_pages
    pull = last = await host.pull(earlier.number) if earlier and known else None
    if not pull or (pull.state, pull.head) != (pb.PULL_REQUEST_STATE_MERGED, pull_request.commit):
        pull = await host.offer(pull_request.branch, pull_request.target, pull_request.title, ours)
    await _describe(host, pull, ours)
    if last and last.number != pull.number and last.state == pb.PULL_REQUEST_STATE_OPEN:
        await _describe(host, last, descriptions.replaced_by(pull.url))
        await host.close(last.number)

    async with services.db.transaction() as tx:
        earlier = await links.find(tx, of_ticket(**ids), lock=True)
        link = HostedPull(
            project_id=pull_request.project_id,
            ticket_id=pull_request.ticket_id,
            number=pull.number,
            issue_pages=host.issue_pages,
            issue=issue,
            seen_comments=earlier.seen_comments if earlier else (),
            due_at=now(),
            looked_at=now(),
            changed_at=now(),
        )
        await links.save(tx, link)
    return pull.url


@dataclass(frozen=True)
class Twin:
    services: Services
    # Of its ticket, in the run that offered it.
    scope: common.Scope
    pull_request: pb.PullRequest
    host: Host
    link: HostedPull

    @classmethod
    async def of(cls, services: Services, scope: common.Scope, pull_request: pb.PullRequest) -> "Twin":
        session = await log.session_of(services.db, scope)
        host = await services.origins.api(session.scope, session.repository)
        link = await links.get(services.db, of_ticket(pull_request.project_id, pull_request.ticket_id))
        return cls(services, scope, pull_request, host, link)

    async def look(self) -> Pull:
        """Brings its description up to date, and hands new comments to the developer."""
        pull = await self.host.pull(self.link.number)
        if pull.state == pb.PULL_REQUEST_STATE_OPEN:
            await self._take_comments()
            ours = await _section(self.services, self.pull_request, self.link.issue)
            if descriptions.revised(pull.body, ours):
                await self._describe_afresh()
        return pull

    async def _describe_afresh(self) -> None:
        """What the look began with may be older than what another replica has written since."""
        db = self.services.db
        async with turn(db, self.link.ticket_id):
            link = await links.get(db, of_ticket(self.link.project_id, self.link.ticket_id))
            if (link.issue_pages, link.number) == (self.link.issue_pages, self.link.number):
                pull = await self.host.pull(link.number)
                ours = await _section(self.services, await store.get(db, self.scope), link.issue)
                await _describe(self.host, pull, ours)

    async def _take_comments(self) -> None:
        seen = set(self.link.seen_comments)
        written = await self.host.comments(self.link.number)
        new = [each for each in written if each.id not in seen and not only_agrees(each.text)]
        if not new:
            return
        authors = {each.author_id: each.author for each in new}
        writers = [author_id for author_id in authors if await self.host.can_write(author_id)]
        scope = self.scope
        if writers:
            author = common.Actor(kind=common.ACTOR_KIND_USER, id=f"@{authors[writers[0]]}"[:100])
            scope = replaced(scope, actor=author)
        # One transaction, so that a comment is handed over once, whoever looks and whatever crashes.
        async with steering.helm(self.services, scope) as run:
            link = await links.get(run.tx, of_ticket(scope.project_id, scope.ticket_id), lock=True)
            seen, text = set(link.seen_comments), ""
            for comment in new:
                words = _worded(comment) if comment.author_id in writers else ""
                if comment.id not in seen and len(text) + len(words) <= MAX_MESSAGE_CHARACTERS:
                    link.seen_comments.append(comment.id)
                    text += words
            if text:
                await steering.post_message(run, text.strip())
                link.changed_at.GetCurrentTime()
            await links.save(run.tx, link)

    async def merge(self) -> None:
        commit, target = self.pull_request.commit, self.pull_request.target
        pull = await self.host.pull(self.link.number)
        if pull.target != target:
            raise conflict(f"{pull.url} now goes into {pull.target}, not {target}. Merge it there.")
        try:
            await self.host.merge_once_checked(pull.number, commit)
        except Refusal as refusal:
            # Of two merges at once one is turned away, and an answer can be lost.
            pull = await self.host.pull(pull.number)
            if pull.state == pb.PULL_REQUEST_STATE_MERGED:
                return
            if pull.head != commit:
                message = (
                    "Its branch has a commit that has not passed the gates. `tallyworks update` gates it."
                )
                raise conflict(message) from None
            if isinstance(refusal, HostError) and refusal.status in (405, 406, 409, 422):
                raise conflict(f"{refusal.message} {pull.url} shows what it still needs.") from None
            raise


def _worded(comment: Comment) -> str:
    place = f" on {comment.place}" if comment.place else ""
    words = f"A review comment from {comment.author}{place}:\n{comment.text}".replace("\0", "")
    return f"{words[: MAX_MESSAGE_CHARACTERS - 2]}\n\n"


async def claim(db: Queries, pause_s: float) -> HostedPull | None:
    """One that is due for a look. The longer it has been quiet, the later the next is."""
    due = sa.select(links.c.project_id, links.c.ticket_id).where(links.c.due_at <= sa.func.now())
    first = due.order_by(links.c.due_at).limit(1).with_for_update(skip_locked=True)
    pause = timedelta(seconds=pause_s)
    share = sa.literal_column("(now() - changed_at) / 10", sa.Interval)
    wait = sa.func.least(sa.func.greatest(share, pause), 10 * pause)
    claiming = links.table.update().where(sa.tuple_(links.c.project_id, links.c.ticket_id).in_(first))
    claiming = claiming.values(looked_at=sa.func.now(), due_at=sa.func.now() + wait)
    return next(iter(await links.fetch(db, claiming.returning(links.table))), None)

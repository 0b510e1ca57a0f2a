"""Merges a pull request, and notices a merge that was made elsewhere."""

from contextlib import suppress

from tallyworks.core.errors import Refusal, conflict
from tallyworks.core.records import Condition, replaced
from tallyworks.execution import log
from tallyworks.execution.actions import approvals
from tallyworks.execution.failures import failure_of
from tallyworks.execution.git import diffs
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import GitError
from tallyworks.execution.pull_requests import hosted, store
from tallyworks.execution.pull_requests.store import UNMERGED, table
from tallyworks.execution.run.steering import helm
from tallyworks.execution.services import Services
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1 import log_pb2 as logged
from tallyworks.v1.actions_pb2 import RULING_ALLOW, BranchChange, Decision, Proposal
from tallyworks.v1.browsing_pb2 import Diff
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT, Scope


def _scope_of(pull_request: pb.PullRequest, scope: Scope) -> Scope:
    return replaced(scope, session_id=pull_request.run_id, ticket_id=pull_request.ticket_id)


async def _mirror(services: Services, scope: Scope) -> Mirror:
    return services.mirror(await log.session_of(services.db, scope))


async def diff(services: Services, scope: Scope, path: str) -> Diff:
    pull_request = await store.get(services.db, scope)
    mirror = await _mirror(services, _scope_of(pull_request, scope))
    if not await mirror.recover(pull_request.commit, pull_request.branch, pull_request.target):
        raise conflict(f"The commit {pull_request.commit[:12]} is no longer in the repository.")
    return await diffs.diff(mirror, pull_request.base, pull_request.commit, path)


async def refresh(services: Services, scope: Scope, *only: Condition) -> None:
    """Notices merges made by hand, and marks the branches that now conflict with their target."""
    # The hosts are asked in the background, so that reading never waits for one, nor uses up its limit.
    await hosted.hasten(services.db, scope.project_id, pause_s=services.settings.host_poll_s)
    tips: dict[str, str] = {}
    waiting = await table.all(services.db, table.c.project_id == scope.project_id, UNMERGED, *only)
    runs = await log.sessions.all(services.db, log.sessions.c.id.in_({each.run_id for each in waiting}))
    mirrors = {session.id: services.mirror(session) for session in runs}
    for pull_request in waiting:
        mirror = mirrors[pull_request.run_id]
        try:
            if pull_request.target not in tips:
                tips[pull_request.target] = await mirror.fetch(pull_request.target)
            tip = tips[pull_request.target]
            if not tip or not await mirror.recover(pull_request.commit, pull_request.branch):
                continue
        except Refusal:
            # The list is still worth showing while the repository is out of reach.
            return
        if pull_request.gated and await mirror.contains(tip, pull_request.commit):
            await _record_merge(
                services, replaced(_scope_of(pull_request, scope), actor=log.PLATFORM), pull_request
            )
            continue
        conflicts = (await mirror.merge(tip, pull_request.commit)).conflicts
        if list(conflicts) != list(pull_request.conflicts):
            await store.change(services.db, pull_request, conflicts=conflicts)


async def follow(services: Services, scope: Scope, pull_request: pb.PullRequest) -> None:
    """Takes in what has happened to it on its host."""
    scope = replaced(_scope_of(pull_request, scope), actor=log.PLATFORM)
    twin = await hosted.Twin.of(services, scope, pull_request)
    pull = await twin.look()
    state, mirror = pull.state, await _mirror(services, scope)
    if state == pb.PULL_REQUEST_STATE_MERGED and pull.head != pull_request.commit:
        # A person may add to the gated commit before merging, but an earlier commit leaves work out.
        known = await mirror.has(pull.head) and await mirror.has(pull_request.commit)
        if known and await mirror.contains(pull_request.commit, pull.head):
            state = pb.PULL_REQUEST_STATE_CLOSED
    if state == pb.PULL_REQUEST_STATE_MERGED:
        # One that was merged before its gates ended counts once it has passed them.
        await _record_merge(services, scope, pull_request)
    elif state != pull_request.state:
        await store.change(services.db, pull_request, state=state)
        await hosted.wake(services.db, scope.project_id, scope.ticket_id)
    if state == pb.PULL_REQUEST_STATE_CLOSED:
        await hosted.rest(services.db, twin.link)


async def merge(services: Services, request: pb.MergePullRequestRequest) -> pb.PullRequest:
    (ticket,) = await services.tickets(request.scope, [request.scope.ticket_id])
    concerned = (table.c.project_id == ticket.project_id) & table.c.ticket_id.in_(
        [ticket.id, *ticket.depends_on]
    )
    for each in await table.all(services.db, concerned, UNMERGED):
        if each.url:
            await follow(services, request.scope, each)
    await refresh(services, request.scope, concerned)
    pull_request = await table.find(services.db, store.of_ticket(request.scope))
    if pull_request is None:
        raise conflict("That ticket has no pull request yet.")
    if pull_request.state == pb.PULL_REQUEST_STATE_CLOSED:
        raise conflict(
            f"{pull_request.url} was closed. Reopen it there, or `tallyworks update` opens another."
        )
    if pull_request.state == pb.PULL_REQUEST_STATE_OPEN:
        scope = _scope_of(pull_request, request.scope)
        (ticket,) = await services.tickets(scope, [ticket.id])
        # It is done before it is recorded here, if another request or the host has just merged it.
        if ticket.state != backlog.TICKET_STATE_DONE:
            await _check(services, scope, ticket, pull_request, request.commit)
            await _approve(services, scope, pull_request, request.role)
            await _make_merge(services, scope, pull_request)
        await _record_merge(services, scope, pull_request)
    return await store.get(services.db, request.scope)


async def _make_merge(services: Services, scope: Scope, pull_request: pb.PullRequest) -> None:
    try:
        if pull_request.url:
            await (await hosted.Twin.of(services, scope, pull_request)).merge()
        else:
            await _push_merge(await _mirror(services, scope), pull_request)
    except Refusal as refusal:
        async with helm(services, scope) as run:
            await run.append((scope.ticket_id, logged.Failed(failure=failure_of(refusal))))
        raise


async def _check(
    services: Services, scope: Scope, ticket: backlog.Ticket, pull_request: pb.PullRequest, shown_commit: str
) -> None:
    if (
        ticket.gate != backlog.GATE_PERSON
        or ticket.HasField("blocked")
        or ticket.commit != pull_request.commit
    ):
        raise conflict("That ticket's latest commit has not passed its gates.")
    if not pull_request.commit.startswith(shown_commit):
        raise conflict("The pull request has a newer commit than the one you gave. Look at it again.")
    if not pull_request.target:
        raise conflict(f"Its run started from a detached HEAD. Merge {pull_request.branch} with git.")
    for dependency in await services.tickets(scope, ticket.depends_on):
        if dependency.state != backlog.TICKET_STATE_DONE:
            raise conflict(f"It builds on {dependency.title!r}. Merge that first.")


async def _approve(services: Services, scope: Scope, pull_request: pb.PullRequest, role: int) -> None:
    """A merge always asks, and the person's request is the answer."""
    merging = BranchChange(branch=pull_request.branch, commit=pull_request.commit, target=pull_request.target)
    proposal = Proposal(merge=merging)
    decision = await approvals.unless_denied(services, scope, proposal, role)
    async with helm(services, scope) as run:
        if run.ticket.outcome not in (logged.OUTCOME_READY, logged.OUTCOME_MERGED):
            raise conflict("That ticket has been sent back to its developer.")
        (asked,) = await run.append(
            (scope.ticket_id, logged.ActionProposed(proposal=proposal, decision=decision))
        )
        approval = Decision(ruling=RULING_ALLOW, reason="A person asked for it.")
        await run.append((scope.ticket_id, logged.ActionDecided(action=asked.number, decision=approval)))


async def _push_merge(mirror: Mirror, pull_request: pb.PullRequest) -> None:
    target = pull_request.target
    tip = await mirror.fetch(target)
    if not tip:
        raise conflict(f"The branch {target} is no longer in the repository.")
    merged, conflicts = await mirror.combine(tip, pull_request.commit, f"Merge {pull_request.title}")
    if conflicts:
        raise conflict(
            f"It conflicts with {target} in {', '.join(conflicts[:10])}. "
            f"`tallyworks update {pull_request.ticket_id[-8:]}` resolves that."
        )
    try:
        await mirror.push(merged, target, into_checkout=True)
    except GitError as error:
        # Of two merges at once, one is turned away, and all the same it has what it asked for.
        if await mirror.contains(await mirror.fetch(target), pull_request.commit):
            return
        if "Working directory" in error.complaint or "working tree" in error.complaint:
            message = (
                f"{target} is checked out with uncommitted changes. Commit or stash them, then merge again."
            )
            raise conflict(message) from None
        raise


async def _record_merge(services: Services, scope: Scope, pull_request: pb.PullRequest) -> None:
    """Each part can be repeated and the record changes last, so a refresh finishes what a crash left."""
    move = backlog.MoveTicketRequest(
        scope=scope, request_id=f"{scope.ticket_id}/merge", merge=pull_request.commit
    )
    try:
        await services.backlog.MoveTicket(move)
    except Refusal as refusal:
        if refusal.code == ERROR_CODE_CONFLICT:
            return
        raise
    with suppress(log.AlreadyLogged):
        async with helm(services, scope) as run:
            run.ticket.outcome = logged.OUTCOME_MERGED
            merged = logged.Merged(commit=pull_request.commit, target=pull_request.target)
            await run.append((scope.ticket_id, merged), (scope.ticket_id, run.ticket))
    await store.change(
        services.db, pull_request, state=pb.PULL_REQUEST_STATE_MERGED, conflicts=[], host_trouble=""
    )

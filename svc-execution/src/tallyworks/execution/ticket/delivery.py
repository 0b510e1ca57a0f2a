"""From the developer's files to a pushed branch with a pull request."""

import re
from contextlib import nullcontext

from tallyworks.core.errors import Refusal
from tallyworks.execution import output
from tallyworks.execution.git import changes, working_copy
from tallyworks.execution.pull_requests import hosted, store
from tallyworks.execution.repositories import adoption
from tallyworks.execution.sandbox import SandboxLost, succeeded
from tallyworks.execution.scanners import find_secrets
from tallyworks.execution.ticket import briefs, copies
from tallyworks.execution.ticket.work import Work
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import BranchChange, Proposal
from tallyworks.v1.execution_pb2 import PULL_REQUEST_STATE_OPEN, PullRequest

SETBACKS = 3
_CI_FILE = re.compile(
    r"\.(github|gitea|forgejo)/(workflows|actions)/|\.gitlab-ci\.yml|\.gitlab/|\.circleci/|\.buildkite/|\.woodpecker"
    r"|Jenkinsfile|(azure|bitbucket)-pipelines\.yml|\.(drone|travis)\.yml"
)
_CONFLICT_MARKER = re.compile(rb"^<{7} [0-9a-f]{40}", re.MULTILINE)


class Unfit(Refusal):
    """The files cannot be committed as they are, for a reason that the developer can mend."""

    def __init__(self, reason: str) -> None:
        super().__init__(common.ERROR_CODE_INVALID, reason)


async def commit(work: Work) -> None:
    state = work.state
    await work.authorize(Proposal(commit=BranchChange(branch=state.copy.branch)))
    try:
        hook = await working_copy.pre_commit(work.own_sandbox)
        if not succeeded(hook):
            said = output.cut(output.of_result(hook), briefs.MAX_LOG_BYTES)
            raise Unfit(f"git or the pre-commit hook refused the commit. It may have changed files.\n{said}")
        made = await copies.checkpoint(work, f"{state.started.ticket.title}\n\n{state.summary}")
        if not made:
            raise Unfit("No file differs from the base, and an empty change is not done.")
        await work.job.record(await _checked(work, made))
    except SandboxLost:
        await _send_back(work, briefs.lost(state), await copies.restore(work))
    except Refusal as refusal:
        if not isinstance(refusal, Unfit) and refusal.code != common.ERROR_CODE_TOO_LARGE:
            raise
        if state.setbacks + 1 >= SETBACKS:
            raise Unfit(
                f"The developer handed in {SETBACKS} times what could not be committed. {refusal}"
            ) from None
        await _send_back(work, refusal.message)


async def _send_back(work: Work, reason: str, *restored: pb.CopyRestored) -> None:
    text = f"Nothing was committed. {reason}\n\nPut that right and report_done again, or report_blocked."
    await work.job.record(
        *restored, pb.MessagePosted(agent=work.state.started.developer, text=text), pb.SentBack(reason=reason)
    )


async def _checked(work: Work, made: str) -> pb.Committed:
    """Nothing is pushed that has not been through here."""
    base = work.state.copy.base
    changed = await changes.changes(work.mirror, base, made)
    if marked := [change.path for change in changed if _CONFLICT_MARKER.search(change.new or b"")]:
        raise Unfit(f"These files still have conflict markers: {', '.join(marked[:10])}.")
    scan = await find_secrets(changes.for_scanning(changed))
    if secrets := [finding for finding in scan.findings if finding.blocking]:
        raise Unfit(f"The change holds what looks like a real secret:\n{briefs.findings(secrets)}")
    return pb.Committed(commit=made, change=await changes.size(work.mirror, base, made))


async def save(work: Work) -> None:
    """The first stage after a failure. Nothing is removed before it has succeeded."""
    try:
        # A command that was cut short, or a background job, must not go on changing files.
        await work.own_sandbox.end_processes()
        await work.own_sandbox.start()
        made = await copies.checkpoint(work)
    except SandboxLost:
        made = work.state.checkpoint
    await work.job.record(pb.Checkpointed(commit="" if made == work.state.copy.tip else made))


async def keep(work: Work) -> None:
    await work.authorize(Proposal(commit=BranchChange(branch=work.state.copy.branch)))
    await work.job.record(await _checked(work, work.state.checkpoint))


async def push(work: Work) -> None:
    copy, mirror = work.state.copy, work.mirror
    change = BranchChange(branch=copy.branch, commit=work.state.committed.commit)
    if mirror.is_remote:
        paths = await changes.paths(mirror, copy.tip or copy.base, change.commit)
        change.changes_ci = any(map(_CI_FILE.match, paths))
    await work.authorize(Proposal(push=change))
    await mirror.push(change.commit, change.branch)
    await work.job.record(pb.Pushed(branch=change.branch, commit=change.commit))


async def open_pull_request(work: Work) -> None:
    state, session = work.state, work.job.session
    change = BranchChange(
        branch=state.copy.branch, commit=state.copy.tip, target=state.started.run.base_branch
    )
    await work.authorize(Proposal(pull_request=change))
    pull_request = PullRequest(
        ticket_id=state.started.ticket.id,
        project_id=session.project_id,
        run_id=session.id,
        state=PULL_REQUEST_STATE_OPEN,
        title=state.started.ticket.title,
        summary=state.summary,
        branch=change.branch,
        commit=change.commit,
        target=change.target,
        change=state.committed.change,
        base=state.copy.base,
    )
    await adoption.take_as_it_is(work.services, session.scope, session.repository)
    host = await work.services.origins.host(session.scope, session.repository)
    # The turn lasts until the record is saved, since the next look describes it from that.
    async with hosted.turn(work.services.db, pull_request.ticket_id) if host else nullcontext():
        if host:
            pull_request.url = await hosted.offer(work.services, session.scope, host, pull_request)
        async with work.job.transaction() as tx:
            await store.table.save(tx, pull_request)
    await work.job.record(
        pb.PullRequestOpened(branch=change.branch, target=change.target, url=pull_request.url)
    )

"""The developer's working copy: making it, checkpointing it, and making it again."""

from tallyworks.core.errors import conflict
from tallyworks.core.names import new_id, path_name
from tallyworks.core.records import replaced
from tallyworks.execution import log, output
from tallyworks.execution.git import working_copy
from tallyworks.execution.git.mirror import Merge
from tallyworks.execution.jobs import Outage
from tallyworks.execution.pull_requests import store
from tallyworks.execution.sandbox import seen_to_end, succeeded
from tallyworks.execution.ticket import briefs, guidance
from tallyworks.execution.ticket.work import Work
from tallyworks.execution.tools import files
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.backlog_pb2 import Ticket
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_TICKET
from tallyworks.v1.evidence_pb2 import TestRun
from tallyworks.v1.execution_pb2 import PULL_REQUEST_STATE_MERGED


def work_ref(branch: str) -> str:
    """The mirror's ref for a branch's latest checkpoint."""
    return f"refs/work/{branch}"


async def prepare(work: Work) -> None:
    state, mirror = work.state, work.mirror
    ticket, developer = state.started.ticket, state.started.developer
    copy = pb.CopyPrepared(base=await _base(work), branch=f"tallyworks/{path_name(ticket.title, ticket.id)}")
    if state.started.start_over:
        # The earlier branch stays as it is: nothing is ever pushed by force.
        copy.branch += f"-{new_id()[-4:]}"
    elif ticket.branch:
        copy.branch = ticket.branch
        copy.tip = await mirror.fetch(copy.branch)

    baseline = state.started.run.baseline
    if copy.base != baseline.commit and baseline.command:
        baseline = await _tests_on(work, copy.base)
        copy.baseline.CopyFrom(replaced(baseline, log=""))
    earlier = await _earlier_work(work, copy)
    copy.sandbox, setup_trouble = await _make(work, copy, earlier.tree)

    paths = await mirror.paths(copy.base)
    copy.guidance.extend(guidance.nested_in(paths))
    messages = []
    if not state.briefed:
        instructions = await guidance.opening(mirror, copy.base, paths)
        text = briefs.first(state, baseline, paths, instructions)
        messages.append(
            pb.MessagePosted(agent=developer, text=text, pinned=True, background=bool(ticket.path))
        )
    if ticket.path and not earlier.tree:
        await _write_document(work, copy)
    # Finished work that only an outage, a stop or the money held up goes straight back to the gates.
    at_fault = state.earlier_failure and state.earlier_failure.origin in (
        common.ORIGIN_CODE,
        common.ORIGIN_MODEL,
    )
    if not (state.summary or ticket.path) or at_fault or earlier.conflicts or setup_trouble:
        text = briefs.going_on(
            state, has_work=bool(earlier.tree), conflicts=earlier.conflicts, setup_trouble=setup_trouble
        )
        messages += [pb.MessagePosted(agent=developer, text=text)] if text else []
    await work.job.record(*messages, copy)


async def _write_document(work: Work, copy: pb.CopyPrepared) -> None:
    """Its text is known, so a developer is called only if it is sent back."""
    ticket = work.state.started.ticket
    sandbox = work.sandboxes.named(SANDBOX_KIND_TICKET, copy.sandbox)
    written = await files.put(sandbox, ticket.path, f"{ticket.description.rstrip()}\n".encode())
    working_copy.check(written, f"{ticket.path} could not be written")


async def _base(work: Work) -> str:
    base = work.state.started.run.base
    for dependency in work.state.started.dependencies:
        commit = await _work_of(work, dependency)
        base, conflicts = await work.mirror.combine(base, commit, f"Merge {dependency.branch}")
        if conflicts:
            raise conflict(
                f"It builds on {dependency.title!r}, which conflicts with the base or another dependency in "
                f"{', '.join(conflicts[:5])}. Update and merge those first, then unblock it.",
            )
    await work.mirror.keep(base)
    return base


async def _work_of(work: Work, dependency: Ticket) -> str:
    """Its commit. If a host has squashed or rebased that, the target as it is now, with it as a parent.

    git would otherwise merge the same change in again, and clash with whatever has been done to it since.
    """
    mirror, commit, target = work.mirror, dependency.commit, work.state.started.run.base_branch
    known = await mirror.recover(commit, dependency.branch)
    ids = common.Scope(project_id=dependency.project_id, ticket_id=dependency.id)
    pull = await store.table.find(work.services.db, store.of_ticket(ids))
    if not (pull and pull.url and (pull.state, pull.target) == (PULL_REQUEST_STATE_MERGED, target)):
        return commit
    tip = await mirror.fetch(target)
    if not known:
        return tip
    if not tip or await mirror.contains(tip, commit):
        return commit
    return await mirror.commit(f"{tip}^{{tree}}", [tip, commit], f"Merge {dependency.branch}")


async def _tests_on(work: Work, base: str) -> TestRun:
    """With the dependencies merged in. In a chain of tickets, the last one's gate has already run them."""
    started, columns = work.state.started, log.events.c
    theirs = (columns.ticket_id.in_([each.id for each in started.dependencies]), columns.type == "tests_ran")
    for event in reversed(await log.read(work.services.db, work.job.session.id, *theirs)):
        run = event.tests_ran.evidence.run
        if (run.commit, run.command) == (base, started.run.commands.test):
            return run
    return (await work.run_tests(base))[0]


async def _earlier_work(work: Work, copy: pb.CopyPrepared) -> Merge:
    """The base, with the branch and what was saved but never pushed. No tree if there is neither."""
    mirror = work.mirror
    saved = await mirror.resolve(work_ref(copy.branch))
    head, conflicts = copy.tip or saved, []
    # A person may have added to the branch, or rewritten it.
    if copy.tip and saved not in ("", await mirror.last_pushed(copy.branch)):
        both = await mirror.merge(saved, copy.tip)
        head, conflicts = await mirror.commit(both.tree, [saved, copy.tip], "Work so far"), both.conflicts
    if not head:
        return Merge("", [])
    merge = await mirror.merge(head, copy.base)
    return Merge(merge.tree, sorted({*conflicts, *merge.conflicts}))


async def _make(work: Work, copy: pb.CopyPrepared, tree: str) -> tuple[str, str]:
    """Returns the sandbox's name, and the setup's output if the earlier work has broken it."""
    sandbox, _ = await work.sandboxes.fresh(SANDBOX_KIND_TICKET)
    await working_copy.check_out(sandbox, work.mirror, copy.branch, copy.base, tree)
    if not work.state.started.run.commands.setup:
        return sandbox.name, ""
    result = seen_to_end(await working_copy.set_up(sandbox, work.services.settings.test_timeout_s))
    await working_copy.undo_setup_edits(sandbox)
    trouble = "" if succeeded(result) else output.cut(output.of_result(result), 2000) or "It printed nothing."
    if trouble and not tree:
        raise Outage(
            common.ERROR_CODE_SETUP_FAILED, f"The setup command, which passed on the base, failed:\n{trouble}"
        )
    return sandbox.name, trouble


async def restore(work: Work) -> pb.CopyRestored:
    copy = work.state.copy
    sandbox, _ = await _make(work, copy, (await _earlier_work(work, copy)).tree)
    return pb.CopyRestored(sandbox=sandbox)


async def checkpoint(work: Work, message: str = "") -> str:
    """Commits the files in the mirror, on top of the branch and the base. Empty if they are the base's."""
    copy, mirror = work.state.copy, work.mirror
    tree = await working_copy.snapshot(work.own_sandbox, mirror, copy.base)
    parents = [copy.tip] if copy.tip else []
    if not copy.tip or not await mirror.contains(copy.tip, copy.base):
        parents.append(copy.base)
    if len(parents) == 1 and tree == await mirror.resolve(f"{parents[0]}^{{tree}}"):
        commit = parents[0]
    else:
        commit = await mirror.commit(
            tree, parents, message or f"Unfinished: {work.state.started.ticket.title}"
        )
    # Read under the lease, so that a worker which has lost it cannot undo its successor's checkpoint.
    seen = await mirror.resolve(work_ref(copy.branch))
    await work.job.confirm()
    await mirror.move(work_ref(copy.branch), commit, seen=seen)
    return "" if tree == await mirror.resolve(f"{copy.base}^{{tree}}") else commit

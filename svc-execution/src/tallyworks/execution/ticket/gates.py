"""The QA and security gates. Their evidence is the platform's own, and the backlog keeps their order."""

import asyncio

from tallyworks.execution.actions.authority import Waiting
from tallyworks.execution.agent.team import REVIEWER
from tallyworks.execution.evidence import infra_files
from tallyworks.execution.evidence.comparison import compare
from tallyworks.execution.git import changes
from tallyworks.execution.run import budgets
from tallyworks.execution.scanners import find_secrets, find_unsafe_code
from tallyworks.execution.ticket import briefs, guidance
from tallyworks.execution.ticket.state import TicketState
from tallyworks.execution.ticket.work import Work
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_SYSTEM, ORIGIN_CODE, Actor, Failure
from tallyworks.v1.evidence_pb2 import TEST_RESULT_FAILED, TEST_RESULT_INCONCLUSIVE
from tallyworks.v1.metering_pb2 import BUDGET_KIND_TICKET

MAX_FINDINGS = 100
SECOPS = Actor(kind=ACTOR_KIND_SYSTEM, id="secops")


async def test(work: Work) -> None:
    state, mirror = work.state, work.mirror
    base, commit = state.copy.base, state.copy.tip
    await work.move(backlog.MoveTicketRequest(submit=commit))
    if limit_micros := state.started.limit_with_gates_micros:
        await budgets.limit(
            work.services.metering, work.job, work.job.scope, BUDGET_KIND_TICKET, limit_micros
        )
    run, sandbox = await work.run_tests(commit)
    changed = await changes.changes(mirror, base, commit)
    evidence = compare(state.baseline, run, changed)
    tested = pb.TestsRan(evidence=evidence, sandbox=sandbox.name)

    if evidence.result == TEST_RESULT_FAILED:
        await work.job.record(tested)
    elif evidence.result == TEST_RESULT_INCONCLUSIVE:
        reason = f"The tests are inconclusive. {evidence.summary} Mend the base, or give --setup and --test."
        await work.job.record(tested, pb.Failed(failure=Failure(origin=ORIGIN_CODE, reason=reason)))
    elif state.started.ticket.kind:
        await work.job.record(tested)
    else:
        touched = [change.path for change in changed]
        instructions = await guidance.opening(mirror, base, await mirror.paths(base), touched)
        text = briefs.review(state, evidence, await changes.patch(mirror, base, commit), instructions)
        await work.job.record(tested, pb.MessagePosted(agent=REVIEWER.name, text=text, pinned=True))


async def check_files(work: Work) -> None:
    state = work.state
    changed = await changes.changes(work.mirror, state.copy.base, state.copy.tip)
    found = await asyncio.to_thread(infra_files.check, {each.path: each.new for each in changed if each.new})
    if state.started.ticket.kind == backlog.TICKET_KIND_INFRA:
        found += infra_files.strays(change.path for change in changed)
    await work.job.record(pb.FilesChecked(findings=found[:MAX_FINDINGS]))


async def scan(work: Work) -> None:
    files = changes.for_scanning(
        await changes.changes(work.mirror, work.state.copy.base, work.state.copy.tip)
    )
    found = await find_secrets(files)
    found.MergeFrom(await find_unsafe_code(files))
    for finding in found.findings:
        if finding in work.state.waived:
            finding.blocking, finding.waived = False, True
    found.findings.sort(key=lambda finding: (not finding.blocking, not finding.waived))
    del found.findings[MAX_FINDINGS:], found.not_scanned[MAX_FINDINGS:]
    await work.job.record(pb.Scanned(scan=found), actor=SECOPS)


def judgement_of(state: TicketState) -> backlog.Judgement:
    judgement = backlog.Judgement(
        gate=state.gate, commit=state.copy.tip, verdict=backlog.VERDICT_REQUEST_CHANGES
    )
    if state.gate == backlog.GATE_SECURITY:
        judgement.summary = briefs.findings(
            finding for finding in state.report.scan.findings if finding.blocking
        )
        if not judgement.summary:
            judgement.verdict = backlog.VERDICT_APPROVE
    elif state.checked:
        judgement.summary = briefs.findings(state.checked.findings) or "The file checks found nothing."
        if not any(finding.blocking for finding in state.checked.findings):
            judgement.verdict = backlog.VERDICT_APPROVE
    elif state.review.lead.conclusion:
        judgement.MergeFrom(state.review.lead.conclusion.judgement)
    else:
        judgement.summary = briefs.failing_tests(state.evidence)
    return judgement


async def judge(work: Work) -> None:
    state = work.state
    judgement = judgement_of(state)
    ticket = await work.move(backlog.MoveTicketRequest(judge=judgement))
    ticket.ClearField("description")
    corrections = []
    if ticket.state == backlog.TICKET_STATE_IN_PROGRESS and not ticket.HasField("blocked"):
        if state.evidence.result == TEST_RESULT_FAILED:
            text = briefs.correction(state, "the tests", judgement.summary, state.evidence.run.log)
        elif state.gate == backlog.GATE_SECURITY:
            text = briefs.correction(state, "the security scan", f"{judgement.summary}\n{briefs.IF_MEANT}")
        else:
            gate = "the file checks" if state.checked else "the review"
            text = briefs.correction(state, gate, judgement.summary)
        corrections.append(pb.MessagePosted(agent=state.started.developer, text=text))
    delegations = state.review.delegations() if state.gate == backlog.GATE_QA else []
    await work.job.record(
        pb.GateDecided(judgement=judgement, ticket=ticket, delegations=delegations), *corrections
    )


async def wait_for_answer(work: Work) -> None:
    if work.state.waiting:
        raise Waiting
    decision = briefs.decisions([work.state.decisions[work.state.question_id]])
    await work.job.record(
        pb.MessagePosted(agent=REVIEWER.name, text=f"{decision}\n\nNow give your verdict.", pinned=True)
    )

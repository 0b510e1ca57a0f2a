"""Says in words what an event of a session's log means. No amount of money is ever in these words."""

from collections import Counter
from contextlib import suppress

import orjson

from tallyworks.core.names import enum_names
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import (
    RULING_ALLOW,
    RULING_ASK,
    InstructionChange,
    Plan,
    Proposal,
    Ruling,
    SandboxChange,
    SandboxOperation,
)
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, Gate, Verdict
from tallyworks.v1.chat_pb2 import ToolCall

_GATES = enum_names(Gate.DESCRIPTOR)
_OPERATIONS = enum_names(SandboxOperation.DESCRIPTOR)
_SANDBOX_IS = dict(zip(_OPERATIONS, ("", "running", "stopped", "removed"), strict=True))
_OUTCOMES = enum_names(pb.Outcome.DESCRIPTOR)
_RULINGS = enum_names(Ruling.DESCRIPTOR)
_VERDICTS = enum_names(Verdict.DESCRIPTOR)
_ROUTINE = {
    *("model_asked", "checkpointed", "copy_prepared", "committed", "scanned", "run_rested"),
    *("chat_started", "message_cancelled", "agent_joined", "form_asked", "errand_asked"),
}


def _plan(plan: Plan) -> str:
    counts = Counter(ticket.module for ticket in plan.tickets)
    lines = [
        f"Build the ready stories. Tickets: {len(plan.tickets)}. Developers at once: at most {plan.ceiling}.",
        plan.summary,
        *(
            f"- {each.module} (tickets: {counts[each.module]}, developers: {each.developers}). {each.reason}"
            for each in plan.staffing
        ),
        f"{plan.left_out} more tickets are left for a later plan." if plan.left_out else "",
        f"Stories that it leaves out, as they are drafts: {plan.draft_stories}."
        if plan.draft_stories
        else "",
    ]
    return "\n".join(filter(None, lines))


def _sandbox(change: SandboxChange) -> str:
    text, spec = f"{_OPERATIONS[change.operation].capitalize()} the project's sandbox", change.spec
    if not change.HasField("spec"):
        return text
    network = "Agents get network access" if spec.network == NETWORK_EGRESS else "Agents get no network"
    return (
        f"{text}, and use these for all of its sandboxes.\nImage: {spec.image}. {change.reason}\n"
        f"{spec.cpus} CPUs, {spec.memory_mib} MiB and {spec.processes} processes. {network}.\n"
        f"Setup, with network access: {change.commands.setup or 'none'}\nTests: {change.commands.test}"
    )


def _instructed(change: InstructionChange) -> str:
    return (
        f"the workspace's {change.name} prompt" if change.is_prompt else f"the instructions of {change.name}"
    )


def proposed(proposal: Proposal) -> str:
    match proposal.WhichOneof("what"):
        case "command":
            return f"Run: {proposal.command}"
        case "setup":
            return "Run the setup command, with network access"
        case "commit":
            return f"Commit the working copy to {proposal.commit.branch}"
        case "push":
            return f"Push {proposal.push.commit[:12]} to {proposal.push.branch}"
        case "pull_request":
            return f"Open a pull request from {proposal.pull_request.branch}"
        case "plan":
            return _plan(proposal.plan)
        case "developer":
            asked = proposal.developer
            numbers = f"{asked.running} running, {asked.wanted} wanted, and the ceiling is {asked.ceiling}"
            return f"Add a developer to {asked.module}: {numbers}.\n{asked.reason}"
        case "sandbox":
            return _sandbox(proposal.sandbox)
        case "instructions":
            return f"Change {_instructed(proposal.instructions)}:\n{proposal.instructions.diff}"
        case "ceiling":
            return f"Raise the ceiling on developers from {proposal.ceiling.was} to {proposal.ceiling.wanted}"
        case "chore":
            return f"Start work on a pull request: {proposal.chore.title}"
    return f"Merge {proposal.merge.commit[:12]} into {proposal.merge.target}"


def _called(call: ToolCall) -> str:
    with suppress(ValueError, AttributeError):
        arguments = orjson.loads(call.arguments)
        return f"{call.name} {arguments.get('command') or arguments.get('path') or ''}".strip()
    return call.name


def _concluded(conclusion: pb.Conclusion) -> str:
    return conclusion.done or conclusion.judgement.summary


def _words(name: str) -> str:
    return name.replace("_", " ")


def is_routine(event: pb.SessionEvent) -> bool:
    match body := getattr(event, event.WhichOneof("body") or ""):
        case pb.TicketReport():
            return body.outcome in (pb.OUTCOME_WORKING, pb.OUTCOME_WAITING)
        case pb.TurnEnded():
            return not body.conclusion.HasField("failure")
        case pb.ActionProposed():
            return body.decision.ruling == RULING_ALLOW
    return event.WhichOneof("body") in _ROUTINE


def narrate(event: pb.SessionEvent) -> tuple[str, str]:
    """A sentence, and the long text behind it if there is one."""
    kind = event.WhichOneof("body") or ""
    match body := getattr(event, kind):
        case pb.RunPrepared():
            commands = f"Setup: {body.commands.setup or 'none'}\nTests: {body.commands.test or 'none'}"
            text = f"On the base, {body.base_branch or 'HEAD'} at {body.base[:12]}, {body.summary}."
            return f"{text}\n{commands}\n{body.notice}".strip(), body.baseline.log
        case pb.TicketReport():
            return f"{_words(_OUTCOMES[body.outcome]).capitalize()}: {body.title}", body.reason
        case pb.Failed():
            return body.failure.reason, ""
        case pb.RetryScheduled() if not body.HasField("until"):
            return f"{body.reason} The work waits for that.", ""
        case pb.RetryScheduled():
            return f"{body.reason} It will be tried again at {body.until.ToDatetime():%H:%M:%S} UTC.", ""
        case pb.MessagePosted():
            return f"A message for {body.agent}.", body.text
        case pb.ModelAnswered(too_long=True):
            return "The conversation is too long for the model.", ""
        case pb.ModelAnswered(message=message):
            calls = "\n".join(f"{call.name} {call.arguments}" for call in message.calls)
            text = "; ".join(map(_called, message.calls)) or "No tool call."
            return text + " (cut off)" * body.cut_off, f"{message.text}\n{calls}".strip()
        case pb.ToolReturned():
            return "The call failed." if body.failed else "The call returned.", body.text
        case pb.TurnEnded(conclusion=conclusion) if conclusion.HasField("failure"):
            return "The turn failed.", conclusion.failure.reason
        case pb.TurnEnded():
            return "The turn ended.", _concluded(body.conclusion)
        case pb.ActionProposed(decision=decision) if decision.ruling == RULING_ASK:
            return f"Asked for approval. {proposed(body.proposal)}", decision.reason
        case pb.ActionProposed(decision=decision):
            return f"{proposed(body.proposal)} ({_RULINGS[decision.ruling]})", decision.reason
        case pb.ActionDecided():
            return body.decision.reason, ""
        case pb.SentBack():
            return "The change could not be committed, and went back to the developer.", body.reason
        case pb.Pushed():
            return f"Pushed {body.commit[:12]} to {body.branch}.", ""
        case pb.PullRequestOpened():
            opened = f"Its pull request is {body.url}" if body.url else "Opened its pull request"
            return f"{opened}. The setup and the tests now run on a clean copy.", ""
        case pb.TestsRan(evidence=evidence):
            return f"Tests on {evidence.run.commit[:12]}: {evidence.summary}", evidence.run.log
        case pb.GateDecided(judgement=judgement):
            return (
                f"Gate {_GATES[judgement.gate]}: {_words(_VERDICTS[judgement.verdict])}.",
                judgement.summary,
            )
        case pb.GateResumed():
            return f"A person answered: {body.question.answer}", ""
        case pb.Merged():
            return f"Merged {body.commit[:12]} into {body.target}.", ""
        case pb.FilesChecked(findings=findings):
            return f"The file checks found {len(findings) or 'nothing'}.", ""
        case pb.RunRested(tally=tally):
            counts = ", ".join(f"{count} {_words(field.name)}" for field, count in tally.ListFields())
            return f"The run came to rest: {counts or 'it has no ticket'}.", ""
        case pb.RunSlowed():
            return body.reason, ""
        case pb.FindingsWaived(findings=findings):
            waived = "\n".join(f"{each.path}:{each.line}: {each.message}" for each in findings)
            return f"A maintainer waived the scan's findings: {body.reason}", waived
        case pb.WorkAdded():
            return "The team added work.", "\n".join(ticket.title for ticket in body.tickets)
        case pb.DeveloperAdded():
            return f"{body.module} has one more developer.", ""
        case pb.ToolRouted():
            return f"The router guessed {body.tool or 'nothing'} in {body.latency_ms} ms.", body.error
    return _in_chat(body) or _learned(body) or (f"{_words(kind).capitalize()}.", "")


def _learned(body: object) -> tuple[str, str] | None:
    match body:
        case pb.Hypothesis():
            events = ", ".join(map(str, body.evidence))
            rests = f"It rests on events {events} of {body.session_id}."
            return f"A hypothesis about {body.target}: {body.observation}", f"{body.suggestion}\n{rests}"
        case pb.HypothesisDecided():
            return f"A hypothesis was {'accepted' if body.accepted else 'dismissed'}.", ""
        case pb.ProfileUpdated():
            return "A person's profile was updated. Only they can read it.", ""
        case pb.InstructionsChanged():
            return f"Changed {_instructed(body.change)}.", body.change.diff
    return None


def _in_chat(body: object) -> tuple[str, str] | None:
    match body:
        case pb.AgentJoined():
            return f"{body.agent} joined.", ""
        case pb.FormAsked():
            return "Asked a form.", "\n".join(question.text for question in body.questions)
        case pb.HandoffOffered():
            return f"Offered to hand over to {body.target}.", body.summary
        case pb.HandoffSettled():
            return "The handoff was accepted." if body.accepted else f"Offer withdrawn. {body.reason}", ""
        case pb.WorkQueued():
            return (
                f"The plan has started, with {body.tickets} to do."
                if body.planned
                else "Queued a pull request.",
                "",
            )
        case pb.SandboxChanged():
            done = _SANDBOX_IS[body.operation] + (", and its commands fail" if body.fault else "")
            return f"The project's sandbox is {done}. {body.notice}".strip(), body.proof.log
        case pb.SessionClosed():
            return f"Closed. {body.reason}", ""
    return None

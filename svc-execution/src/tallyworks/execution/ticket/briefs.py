"""What the platform says to the agents."""

from collections.abc import Iterable, Sequence

from tallyworks.execution import output
from tallyworks.execution.evidence import comparison
from tallyworks.execution.text import listed, paragraphs
from tallyworks.execution.ticket.state import TicketState
from tallyworks.v1.backlog_pb2 import VERDICT_REQUEST_CHANGES, Question
from tallyworks.v1.evidence_pb2 import Evidence, Finding, TestRun

MAX_LISTING_CHARACTERS = 900
MAX_PATCH_BYTES = 24 * 1024
MAX_LOG_BYTES = 6 * 1024
IF_MEANT = "If the ticket needs that very code, change nothing and report_blocked: a maintainer can waive it."


def listing(paths: Sequence[str]) -> str:
    """The repository's layout, as deep as fits. It saves the first step of most tickets."""
    text = ""
    for depth in (8, 3, 2, 1):
        shown = {
            "/".join(parts[:depth]) + "/" * (len(parts) > depth)
            for parts in (path.split("/") for path in paths)
        }
        visible = sorted(path for path in shown if not path.startswith("."))
        text = " ".join(f'"{path}"' if " " in path else path for path in visible)
        if len(text) <= MAX_LISTING_CHARACTERS:
            return text
    return text[:MAX_LISTING_CHARACTERS].rpartition(" ")[0] + " …"


def _ticket(state: TicketState) -> str:
    ticket = state.started.ticket
    asked = (
        f"Keep the document {ticket.path} as it is, but for what you are told."
        if ticket.path
        else ticket.description
    )
    return paragraphs(
        f"# Ticket: {ticket.title}", asked, state.started.context, decisions(state.decisions.values())
    )


def decisions(answered: Iterable[Question]) -> str:
    lines = (f"{question.text} → {question.answer}" for question in answered)
    return listed("A person has decided these, and they outrank the ticket:", lines)


def _tests_before(baseline: TestRun) -> str:
    if not baseline.command:
        return "The project has no test command, so check your work by running it."
    said = f"Tests: `{baseline.command}`. Before your change, {comparison.describe(baseline)}."
    if comparison.passes(baseline) or baseline.found_none:
        return said
    if comparison.comparable(baseline):
        return listed(
            f"{said} These old failures do not count against you:", dict.fromkeys(baseline.failed_ids), 10
        )
    return f"{said} That cannot be compared test by test, so your change passes only if the command succeeds."


def first(state: TicketState, baseline: TestRun, paths: Sequence[str], instructions: str) -> str:
    started = state.started
    setup = "Dependencies are installed." if started.run.commands.setup else ""
    network = "" if started.network else "The sandbox has no network."
    built_on = listed("The copy already has the work of:", (ticket.title for ticket in started.dependencies))
    facts = "\n".join(
        filter(None, (f"Files: {listing(paths)}", f"{setup} {network}".strip(), _tests_before(baseline)))
    )
    return paragraphs(_ticket(state), "# The repository", facts, built_on, instructions)


def going_on(state: TicketState, *, has_work: bool, conflicts: Sequence[str], setup_trouble: str) -> str:
    """What a developer must know when a ticket starts again."""
    failure = state.earlier_failure
    return paragraphs(
        f"Your last try stopped, and a person has started it again. It stopped because: {failure.reason}"
        if failure
        else "",
        "This is a new sandbox. Its copy holds the earlier work on the ticket: `git diff HEAD` shows it."
        if has_work
        else "",
        listed("The base has moved on, and these files now have conflict markers. Resolve them:", conflicts),
        f"The setup command now fails:\n{setup_trouble}" if setup_trouble else "",
    )


def lost(state: TicketState) -> str:
    missing = listed("What these did to files is missing:", state.unsaved) or "No earlier change is missing."
    return f"The sandbox was lost, so this did not happen. The copy is back at its last checkpoint. {missing}"


def findings(found: Iterable[Finding]) -> str:
    return listed("", (f"{each.path}:{each.line}: {each.message}" for each in found)).strip()


def failing_tests(evidence: Evidence) -> str:
    return paragraphs(evidence.summary, listed("New failures:", evidence.new_failures))


def correction(state: TicketState, gate: str, summary: str, test_log: str = "") -> str:
    own = (question for question in state.decisions.values() if question.ticket_id == state.started.ticket.id)
    return paragraphs(
        f"Your change did not pass {gate}. Your files are as you left them. "
        "Put this right, then report_done with a summary of the whole change.",
        summary,
        f"The log, from a clean copy of the commit:\n{output.cut(test_log, MAX_LOG_BYTES)}"
        if test_log
        else "",
        decisions(own),
    )


def _earlier_request(state: TicketState) -> str:
    """Each review is a new conversation, which would otherwise not know what the last one found."""
    conclusion = state.review.lead.conclusion
    if not conclusion or conclusion.judgement.verdict != VERDICT_REQUEST_CHANGES:
        return ""
    return f"# What the last review asked for\n{conclusion.judgement.summary}"


def review(state: TicketState, evidence: Evidence, patch: str, instructions: str) -> str:
    command = f"`{evidence.run.command}`: " if evidence.run.command else ""
    before = comparison.describe(state.baseline)
    base = state.copy.base[:12]
    return paragraphs(
        _ticket(state),
        listed("A person has since told the developer:", state.comments.values()),
        instructions,
        f"# The platform's test run\n{command}{evidence.summary} On the base, {before}.",
        listed("Check that the ticket justifies each of these:", evidence.flags),
        _earlier_request(state),
        f"# The developer's summary\n{state.summary}",
        f"# The change (`git diff {base} HEAD`)",
        output.cut(patch, MAX_PATCH_BYTES, "Run that command for the rest."),
    )

"""The platform's part of a pull request's description: what was done, and the gates' evidence."""

import re
import textwrap

from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.execution_pb2 import PullRequest

START, END = "<!-- tallyworks -->", "<!-- /tallyworks -->"
MAX_QUOTED_CHARACTERS = 6000
_OURS = re.compile(rf"^{START}$.*?^{END}$", re.MULTILINE | re.DOTALL)


def _quoted(text: str) -> str:
    """Indented, so that a model's words mention nobody, load no image and are no GitLab command."""
    lines = text.replace("\0", "")[:MAX_QUOTED_CHARACTERS].strip().splitlines()
    return "\n".join(f"    {part}" for line in lines for part in textwrap.wrap(line, 100) or [""]).rstrip()


def _gates(pull_request: PullRequest, report: pb.TicketReport) -> list[str]:
    commit = pull_request.commit
    if report.commit != commit or report.outcome not in (pb.OUTCOME_READY, pb.OUTCOME_MERGED):
        standing = "is blocked" if report.outcome == pb.OUTCOME_BLOCKED else "is being worked on"
        return [f"**Do not merge yet.** The ticket {standing}. Its latest commit is {commit}."]
    evidence, scan = report.evidence, report.scan
    tests = [evidence.run.command and f"$ {evidence.run.command}", evidence.summary, *evidence.flags]
    # The findings themselves stay out of what may be a public page.
    scanned = f"No blocking finding. Remarks: {len(scan.findings)}."
    if scan.not_scanned:
        scanned += f" Files in a language that no scanner covers: {len(scan.not_scanned)}."
    return [
        f"**{commit} has passed its gates.**",
        "### Tests",
        "Run by the platform, on a clean copy of that commit.",
        _quoted("\n".join(tests)),
        "### Review, by a model",
        _quoted(report.review),
        "### Security scan",
        scanned,
    ]


def section(pull_request: PullRequest, report: pb.TicketReport, issue: int) -> str:
    parts = [
        START,
        f"Closes #{issue}" if issue else "",
        "## What the developer, a model, says it did",
        _quoted(pull_request.summary),
        "## Gates",
        *_gates(pull_request, report),
        "A comment here from someone with write access sends the branch back to its developer, "
        'unless it only agrees, as "LGTM" does.',
        END,
    ]
    return "\n\n".join(filter(None, parts))


def replaced_by(url: str) -> str:
    return f"{START}\n\nThe ticket was started over, and {url} replaces this.\n\n{END}"


def revised(body: str, ours: str) -> str | None:
    """The description with our part replaced and what people added kept. None if that changes nothing."""
    body = body.replace("\r\n", "\n")
    new, count = _OURS.subn(lambda _: ours, body, count=1)
    new = new if count else f"{body}\n\n{ours}".lstrip()
    return None if new == body else new

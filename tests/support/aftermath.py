"""What a run leaves behind in an installation: its log, its ledger, its holds and its sandboxes."""

from collections import Counter

from tallyworks.cli.local.processes import wait_until
from tallyworks.core.money import parse_usd

_EVENTS = """query($project: ID!, $run: ID, $after: String) {
    events(projectId: $project, sessionId: $run, first: 200, after: $after) {
        nodes { number type actor ticketId text detail failed } pageInfo { endCursor }
    }
}"""
_CALLS = """query($project: ID!, $after: String) { calls(projectId: $project, first: 200, after: $after) {
    nodes { callId ticketId costUsd costSource estimated } pageInfo { endCursor }
} }"""
_BUDGETS = """query($project: ID!, $after: String) { budgets(projectId: $project, after: $after) {
    nodes { amounts { heldUsd } } pageInfo { endCursor }
} }"""


def log_of(tallyworks, project_id, session_id=None):
    return list(tallyworks.api.nodes(_EVENTS, project=project_id, run=session_id))


def ledger_of(tallyworks, project_id):
    rows = tallyworks.api.nodes(_CALLS, project=project_id)
    return [row | {"cost_micros": parse_usd(row["costUsd"])} for row in rows]


def check_ledger(provider, ledger, answers):
    """Each answer was paid for once, and a hold covers each other charge on the bill."""
    confirmed = [row for row in ledger if not row["estimated"]]
    unconfirmed = [row for row in ledger if row["estimated"]]
    assert len({row["callId"] for row in confirmed}) == len(confirmed) == answers
    billed = Counter(charge.cost_micros for charge in provider.bill)
    booked = Counter(row["cost_micros"] for row in confirmed)
    assert booked <= billed
    cut_short = sorted((billed - booked).elements(), reverse=True)
    held = sorted((row["cost_micros"] for row in unconfirmed), reverse=True)
    assert len(cut_short) <= len(held)
    assert all(cost <= hold for cost, hold in zip(cut_short, held, strict=False))


def money_of(provider, ledger):
    return {
        "billed_calls": len(provider.bill),
        "billed_micros": provider.total_micros,
        "unconfirmed_rows": sum(row["estimated"] for row in ledger),
        "ledger_rows": len(ledger),
        "ledger_micros": sum(row["cost_micros"] for row in ledger),
    }


def held_micros(tallyworks, project_id):
    budgets = tallyworks.api.nodes(_BUDGETS, project=project_id)
    return sum(parse_usd(budget["amounts"]["heldUsd"]) for budget in budgets)


def sandboxes_left(tallyworks, project_id):
    """After the time that the broker's sweep takes to find one which a crash left half made."""

    def folders():
        return list(tallyworks.home.glob(f"data/broker/*/sandboxes/{project_id}-*"))

    wait_until(lambda: not folders(), 30)
    return folders()

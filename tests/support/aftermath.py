"""What a run leaves behind in an installation: its log, its ledger, its holds and its sandboxes."""

from tallyworks.cli.local.processes import wait_until
from tallyworks.core.money import parse_usd

_EVENTS = """query($project: ID!, $after: String) { events(projectId: $project, first: 200, after: $after) {
    nodes { number type actor ticketId text detail } pageInfo { endCursor }
} }"""
_CALLS = """query($project: ID!, $after: String) { calls(projectId: $project, first: 200, after: $after) {
    nodes { callId taskId costUsd costSource estimated } pageInfo { endCursor }
} }"""
_BUDGETS = """query($project: ID!, $after: String) { budgets(projectId: $project, after: $after) {
    nodes { amounts { heldUsd } } pageInfo { endCursor }
} }"""


def log_of(tallyworks, project_id):
    return list(tallyworks.api.nodes(_EVENTS, project=project_id))


def ledger_of(tallyworks, project_id):
    rows = tallyworks.api.nodes(_CALLS, project=project_id)
    return [row | {"cost_micros": parse_usd(row["costUsd"])} for row in rows]


def held_micros(tallyworks, project_id):
    budgets = tallyworks.api.nodes(_BUDGETS, project=project_id)
    return sum(parse_usd(budget["amounts"]["heldUsd"]) for budget in budgets)


def sandboxes_left(tallyworks, project_id):
    """After the time that the broker's sweep takes to find one which a crash left half made."""

    def folders():
        return list(tallyworks.home.glob(f"data/broker/*/sandboxes/{project_id}-*"))

    wait_until(lambda: not folders(), 30)
    return folders()

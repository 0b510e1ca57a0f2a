"""What waits for a person, and how each is put to them."""

from typing import Any

from tallyworks.cli import output
from tallyworks.cli.client import Client


def actions(client: Client, project_id: str) -> Any:
    query = """query($project: ID!, $after: String) { pendingActions(projectId: $project, after: $after) {
        nodes { id session_id: sessionId ticket_id: ticketId what why max_cost_usd: maxCostUsd }
        pageInfo { endCursor }
    } }"""
    return list(client.nodes(query, project=project_id))


def questions(client: Client, project_id: str) -> Any:
    query = """query($project: ID!, $after: String) { questions(projectId: $project, after: $after) {
        nodes { id key ticket_id: ticketId form_id: formId text options suggestion } pageInfo { endCursor }
    } }"""
    return list(client.nodes(query, project=project_id))


def handoffs(client: Client, project_id: str) -> Any:
    query = (
        "query($project: ID!) { handoffs(projectId: $project) { id chat_id: chatId agent target summary } }"
    )
    return client.ask(query, project=project_id)


def card(action: Any) -> str:
    most = action["max_cost_usd"]
    cost = f"\nIt can cost at most ${most}, or what is left of the project's budget if less." if most else ""
    return f"{output.exact(action['what'])}{cost}\n{action['why']}"


def asked(question: Any) -> str:
    options = "".join(f"\n  {number}. {each}" for number, each in enumerate(question["options"], 1))
    return output.exact(f"{question['text']}{options}\nSuggested: {question['suggestion'] or 'nothing'}")


def offered(handoff: Any) -> str:
    return f"{handoff['agent']} offers to hand over to {handoff['target']}.\n{handoff['summary']}"

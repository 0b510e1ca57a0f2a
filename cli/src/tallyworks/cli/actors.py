"""What people call the actors that the API gives as `user:ID`, `agent:NAME` or `system:platform`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tallyworks.cli.client import Client
from tallyworks.cli.output import Problem


def members(client: Client, project_id: str | None) -> list[Any]:
    query = """query($project: ID, $after: String) {
        members(projectId: $project, first: 200, after: $after) {
            nodes { id name role inherited creator } pageInfo { endCursor }
        }
    }"""
    return list(client.nodes(query, project=project_id))


def namer(client: Client, project_id: str | None) -> Callable[[str], str]:
    """Someone who has left keeps their id, as does everyone for a token that may not list members."""

    @cache
    def people() -> dict[str, str]:
        try:
            return {each["id"]: each["name"] for each in members(client, project_id)}
        except Problem as problem:
            if problem.code != "FORBIDDEN":
                raise
            return {}

    def name(actor: str) -> str:
        kind, _, own = actor.partition(":")
        return people().get(own, own) if kind == "user" else own

    return name

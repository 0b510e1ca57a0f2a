"""A workspace behind a running gateway, whose ledger a test writes."""

import csv
import io
from datetime import UTC, datetime

from tallyworks.core.money import parse_usd
from tallyworks.core.names import new_id
from tallyworks.gateway import accounts
from tallyworks.metering.ledger import ledger
from tallyworks.v1 import accounts_pb2 as people
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, ACTOR_KIND_SYSTEM, ACTOR_KIND_USER, Actor, Scope


async def new_project(owner, name, budget="20", made_by_run=False):
    query = """mutation($name: String!, $usd: Money, $byRun: Boolean!) {
        createProject(name: $name, budgetUsd: $usd, madeByRun: $byRun) { id }
    }"""
    return (await owner.ask(query, name=name, usd=budget, byRun=made_by_run))["id"]


def scope_of(owner, project_id, person=None):
    return Scope(
        workspace_id=owner.workspace_id,
        payer_id=owner.account_id,
        actor=Actor(kind=ACTOR_KIND_USER, id=(person or owner).account_id),
        project_id=project_id,
    )


async def give_role(gateway, person, project_id, role):
    """Before the person's first request, since the gateway remembers their roles."""
    ids = {"workspace_id": person.workspace_id, "account_id": person.account_id, "project_id": project_id}
    await accounts.memberships.add(gateway.db, people.Membership(role=role, **ids))


async def book(stack, owner, project_id, usd, by, at=None, **fields):
    """Adds a row to the ledger. `by` is a person, an agent's name or "system"."""
    if isinstance(by, str):
        actor = {"actor_kind": ACTOR_KIND_SYSTEM if by == "system" else ACTOR_KIND_AGENT, "actor_id": by}
    else:
        actor = {"actor_kind": ACTOR_KIND_USER, "actor_id": by.account_id}
    usual = {"id": new_id(), "provider": "acme", "model": "large", "cost_source": pb.COST_SOURCE_CATALOG}
    call = pb.Call(
        workspace_id=owner.workspace_id,
        project_id=project_id,
        cost_micros=parse_usd(usd),
        settled_at=datetime.fromisoformat(f"{at}Z") if at else datetime.now(UTC),
        **usual | actor | fields,
    )
    await ledger.add(stack.runtimes["metering"].db, call)


async def get(person, path, **parameters):
    async with person.http.get(path, params=parameters, headers=person.headers) as response:
        return response.status, (await response.read()).decode("utf-8-sig")


async def csv_rows(person, name, **parameters):
    status, text = await get(person, f"/exports/{name}.csv", **parameters)
    assert status == 200, text
    return list(csv.DictReader(io.StringIO(text, newline="")))

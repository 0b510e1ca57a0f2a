"""Who may see which money. Every field and route that has an amount takes its access from here."""

from tallyworks.gateway.access import MAINTAINER, OWNER, VIEWER, InProject, InWorkspace
from tallyworks.gateway.accounts import Person
from tallyworks.v1 import metering_pb2 as pb

MY_SPEND = InProject(VIEWER)
BUDGET_STATE = InProject(VIEWER)
# The limit and the total used of a project, and of its areas, runs and tickets, and what a plan can cost.
TOTALS = InProject(MAINTAINER)
# Single calls, and spend by key, provider, model, agent or person.
BREAKDOWNS = InWorkspace(OWNER)
# For an object that is null unless `sees_amounts` says otherwise.
BUDGET_AMOUNTS = InProject(VIEWER)

# The gateway does not start if an amount can be reached without passing one of these very objects.
SHOW_MONEY = (MY_SPEND, TOTALS, BREAKDOWNS, BUDGET_AMOUNTS)
# Types whose amounts are nobody's spend.
PRICES = ("Rates",)


def sees_amounts(person: Person, budget: pb.Budget) -> bool:
    if person.role_in("") >= BREAKDOWNS.role:
        return True
    # A round's total is one agent's spend.
    return budget.kind != pb.BUDGET_KIND_ROUND and person.role_in(budget.project_id) >= TOTALS.role

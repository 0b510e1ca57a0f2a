from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.spend import book, scope_of
from tallyworks.cli.output import Problem
from tallyworks.gateway.api.budgets import BudgetNotice, notice_of
from tallyworks.gateway.spend import notices
from tallyworks.metering.budgets import state_of
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.backlog_pb2 import ImportTicketsRequest

BUDGET = "{ kind subject policy timeZone renewsAt amounts { limitUsd } }"
LIST = f"""query($id: ID!, $kinds: [BudgetKind!]) {{
    budgets(projectId: $id, kinds: $kinds) {{ nodes {BUDGET} }}
}}"""
REMOVE = """mutation($id: ID!, $kind: BudgetKind!, $subject: String!) {
    removeBudget(projectId: $id, kind: $kind, subject: $subject)
}"""


@pytest.fixture
def set_budget(owner, shop):
    return lambda terms: owner.ask(f'mutation {{ setBudget(projectId: "{shop}", {terms}) {BUDGET} }}')


async def test_what_is_not_given_stays(set_budget):
    async def terms(given):
        budget = await set_budget(given)
        assert bool(budget["renewsAt"]) == bool(budget["timeZone"])
        return budget["amounts"]["limitUsd"], budget["policy"], budget["timeZone"]

    assert await terms("policy: ALLOW") == ("20.00", "ALLOW", None)
    assert await terms("monthly: true") == ("20.00", "ALLOW", "UTC")
    assert await terms('timeZone: "asia/tokyo"') == ("20.00", "ALLOW", "Asia/Tokyo")
    assert await terms('limitUsd: "0", monthly: true') == ("0.00", "ALLOW", "Asia/Tokyo")
    assert await terms("policy: BLOCK") == ("0.00", "BLOCK", "Asia/Tokyo")
    assert await terms("monthly: false") == ("0.00", "BLOCK", None)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/Lima"])
async def test_a_monthly_budget_counts_from_its_zone_s_midnight(stack, owner, shop, zone):
    start = datetime.now(ZoneInfo(zone)).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    for usd, seconds in (("1", -1), ("2", 0), ("4", 86_400)):
        at = start.astimezone(ZoneInfo("UTC")).replace(tzinfo=None) + timedelta(seconds=seconds)
        await book(stack, owner, shop, usd, "dev", at.isoformat())
    query = """mutation($id: ID!, $monthly: Boolean, $zone: String) {
        setBudget(projectId: $id, monthly: $monthly, timeZone: $zone) { amounts { spentUsd } }
    }"""
    assert (await owner.ask(query, id=shop, monthly=True, zone=zone))["amounts"]["spentUsd"] == "6.00"
    assert (await owner.ask(query, id=shop, monthly=False))["amounts"]["spentUsd"] == "7.00"


async def test_every_scope_can_be_set_and_listed(stack, owner, shop, set_budget):
    scope = scope_of(owner, shop)
    await stack.client("backlog").ImportTickets(ImportTicketsRequest(scope=scope, text="Fix the totals"))
    scope.session_id = "run"
    await stack.client("metering").OpenRunBudget(pb.OpenRunBudgetRequest(scope=scope, limit_micros=1))
    subjects = {
        "AREA": "QA",
        "GATES": "fix the totals",
        "ROUND": "1",
        "RUN": "run",
        "TICKET": "Fix the totals",
    }
    made = [
        await set_budget(f'kind: {kind}, subject: "{name}", limitUsd: "2"') for kind, name in subjects.items()
    ]
    assert (await owner.ask(LIST, id=shop, kinds=list(subjects)))["nodes"] == made
    assert {budget["amounts"]["limitUsd"] for budget in made} == {"2.00"}
    assert made[0]["subject"] == "qa"
    assert made[1]["subject"] == made[4]["subject"] != "Fix the totals"

    await owner.ask(REMOVE, id=shop, kind="AREA", subject="qa")
    with pytest.raises(Problem, match="keep their budget"):
        await owner.ask(REMOVE, id=shop, kind="RUN", subject="run")
    left = [budget["kind"] for budget in (await owner.ask(LIST, id=shop))["nodes"]]
    assert left == ["GATES", "PROJECT", "ROUND", "RUN", "TICKET"]


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ('subject: "qa", limitUsd: "1"', "Give its kind"),
        ('kind: AREA, limitUsd: "1"', "Give the subject"),
        ('kind: AREA, subject: "q", limitUsd: "1"', "dev, qa, infra"),
        ('kind: AREA, subject: "qa", policy: ALLOW', "Give it a limit"),
        ('kind: AREA, subject: "qa", limitUsd: "1", monthly: true', "Only a project's"),
        ('kind: TICKET, subject: "none", limitUsd: "1"', "no ticket"),
        ('kind: RUN, subject: "none", limitUsd: "1"', "no run"),
        ('limitUsd: "1", timeZone: "Mars"', "not a time zone"),
        ('monthly: false, timeZone: "UTC"', "Only a monthly"),
        ('limitUsd: "-1"', "not an amount"),
    ],
)
async def test_a_slip_is_named_and_changes_nothing(owner, shop, set_budget, terms, said):
    before = await owner.ask(LIST, id=shop)
    with pytest.raises(Problem, match=said):
        await set_budget(terms)
    assert await owner.ask(LIST, id=shop) == before


@pytest.mark.parametrize(
    ("limit", "spent", "stopped", "notice"),
    [
        (100, 69, False, None),
        (100, 70, False, BudgetNotice.REACHED_70),
        (100, 99, False, BudgetNotice.REACHED_90),
        (100, 101, True, BudgetNotice.REACHED_100),
        (100, 10, True, BudgetNotice.REFUSED_A_CALL),
        (0, 0, False, BudgetNotice.REACHED_100),
    ],
)
def test_the_gravest_notice_stands(limit, spent, stopped, notice):
    budget = pb.Budget(limit_micros=limit, spent_micros=spent, state=state_of(limit, spent, stopped))
    assert notice_of(budget) == notice


@pytest.mark.parametrize(
    ("kind", "named", "place"),
    [
        (pb.BUDGET_KIND_RUN, "run's", ("qa", "")),
        (pb.BUDGET_KIND_AREA, "qa area", ("", "")),
        (pb.BUDGET_KIND_TICKET, "ticket's", ("", "qa")),
        (pb.BUDGET_KIND_GATES, "gates", ("", "qa")),
        (pb.BUDGET_KIND_ROUND, "round", ("", "")),
    ],
)
def test_a_notice_says_which_budget(kind, named, place):
    notice = pb.BudgetRefused(subject=pb.BudgetSubject(kind=kind, id="qa"))
    assert named in notices.sentence(notice)
    assert notices.place(notice) == place

"""The QA lead's delegates."""

import json

from support.repositories import APPROVE, DONE, is_review, together, write
from tallyworks.execution.tools.conclusions import SubmitVerdict
from tallyworks.scripted import Fault, Reply, call

REJECT = call("submit_verdict", verdict="request_changes", summary="No test notices.")
REPORT = "{ tickets { delegations { agent result reason } } }"


def delegate(agent):
    return call("delegate", agent=agent, focus="Look closely.")


def playing(lead, delegates):
    lead, delegates, seen = iter(lead), iter(delegates), []

    def script(request):
        seen.append(request)
        if not is_review(request):
            return together(write(content=f"{request.step}\n"), DONE)
        return next(lead if "delegate" in request.tools else delegates)

    return script, seen


async def delegations(shop):
    (ticket,) = (await shop.get("run", REPORT))["tickets"]
    return {each["agent"]: (each["result"], each["reason"]) for each in ticket["delegations"]}


async def test_the_lead_approves_only_if_all_who_ran_approve(shop):
    excusing = call("submit_verdict", verdict="approve", summary="Fine.", excused="It is small.")
    lead = [delegate("qa-tests"), APPROVE, REJECT, delegate("qa-tests"), excusing]
    assert "excused" in json.loads(SubmitVerdict.definition().parameters)["required"]
    script, seen = playing(lead, [REJECT, APPROVE])
    assert (await shop.run(script))["outcome"] == "READY"
    results = await shop.results()
    assert "qa-tests requests changes: No test notices." in results
    assert any(each.startswith("Not accepted: qa-tests requests changes") for each in results)
    assert "# The change" in seen[2].messages[0].text
    assert seen[2].messages[0].text.endswith("Look closely.")
    assert await delegations(shop) == {
        "qa-tests": ("APPROVED", "It looks right."),
        "qa-performance": ("EXCUSED", "It is small."),
        "qa-strategy": ("EXCUSED", "It is small."),
    }


async def test_a_delegate_that_fails_twice_blocks_the_ticket_and_uses_no_correction(shop):
    lead = [delegate("qa-performance"), APPROVE, delegate("qa-performance")]
    script, _ = playing(lead, [Fault(400, "No."), *[Reply("Hm.")] * 3])
    ticket = await shop.run(script)
    assert ticket["outcome"] == "BLOCKED"
    assert ticket["reason"].startswith("qa-performance twice gave no verdict.")
    assert "Not accepted: qa-performance gave no verdict. Delegate to it once more." in await shop.results()
    assert await shop.events("gate_decided") == []

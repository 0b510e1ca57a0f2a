"""The brief, business rules, and which stories cover them."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from tallyworks.backlog import checks, references, versions
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import among, count, current, rules, stories
from tallyworks.core.database import Queries
from tallyworks.core.errors import invalid
from tallyworks.core.names import new_id
from tallyworks.core.records import Condition
from tallyworks.v1 import rules_pb2 as pb
from tallyworks.v1.versions_pb2 import Version

MAX_BRIEF = 10_000
MAX_DESCRIPTION = 2000
MAX_SOURCES = 20
MAX_EXCERPT = 500
STORIES_NAMED = 20


async def save_brief(change: Change, request: pb.SaveBriefRequest) -> pb.Brief:
    text = checks.text("The brief", request.text, MAX_BRIEF)
    provenance = await versions.next_of(change, versions.BRIEF)
    brief = pb.Brief(project_id=change.project.id, text=text, provenance=provenance)
    await versions.append(change, Version(artifact=versions.BRIEF, provenance=provenance, brief=brief))
    await change.announce(f"Wrote version {provenance.version} of the brief.")
    return brief


async def save(change: Change, request: pb.SaveRuleRequest) -> pb.SaveRuleResponse:
    """In an amendment, what is empty stays, and sources are added. Earlier versions keep the oldest."""
    tx, project_id = change.tx, change.project.id
    if request.rule:
        rule = await references.get(tx, rules, project_id, request.rule)
    else:
        rule = pb.Rule(id=new_id(), project_id=project_id, key=await change.key("R"))
    await references.give_title(tx, rule, request.title or rule.title)
    description = request.description or rule.description
    rule.description = checks.text("The rule's description", description, MAX_DESCRIPTION)

    checks.amount("sources of a rule", request.sources, MAX_SOURCES)
    for source in request.sources:
        source.excerpt = checks.cut(source.excerpt, MAX_EXCERPT)
        if source not in rule.sources:
            rule.sources.append(source)
    del rule.sources[:-MAX_SOURCES]
    if not rule.sources:
        raise invalid("A rule needs a source. Cite at least one of the person's messages that it came from.")

    rule.provenance.CopyFrom(versions.following(change, rule.provenance))
    await rules.save(tx, rule)
    await versions.append(change, Version(artifact=rule.key, provenance=rule.provenance, rule=rule))
    await change.announce(f"{'Amended' if request.rule else 'Added'} rule {rule.key}: {rule.title}")
    await _cover(tx, project_id, [rule])
    return pb.SaveRuleResponse(rule=rule)


def uncovered(project_id: str) -> Condition:
    cited = sa.select(sa.func.unnest(stories.c.rule_keys)).where(current(stories, project_id))
    return current(rules, project_id) & rules.c.key.not_in(cited)


async def _cover(db: Queries, project_id: str, found: list[pb.Rule]) -> None:
    by_key = {rule.key: rule for rule in found}
    citations = (
        sa.select(sa.func.unnest(stories.c.rule_keys).label("rule"), stories.c.key, stories.c.id)
        .where(current(stories, project_id))
        .subquery()
    )
    keys = sa.func.array_agg(aggregate_order_by(citations.c.key, citations.c.id))[1:STORIES_NAMED]
    coverage = sa.select(citations.c.rule, sa.func.count().label("total"), keys.label("citing"))
    for row in await db.execute(coverage.where(among(citations.c.rule, by_key)).group_by(citations.c.rule)):
        by_key[row.rule].story_count = row.total
        by_key[row.rule].story_keys[:] = row.citing


async def search(db: Queries, request: pb.ListRulesRequest) -> pb.ListRulesResponse:
    project_id = request.scope.project_id
    every, bare = current(rules, project_id), uncovered(project_id)
    found, next_cursor = await rules.page(db, request.page, bare if request.uncovered_only else every)
    await _cover(db, project_id, found)
    return pb.ListRulesResponse(
        rules=found,
        next_cursor=next_cursor,
        total=await count(db, rules, every),
        uncovered=await count(db, rules, bare),
    )

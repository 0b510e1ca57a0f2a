"""A project's brief and business rules."""

from typing import Annotated

import strawberry
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject
from tallyworks.gateway.api.fields import (
    Count,
    First,
    Info,
    PageInfo,
    ProjectId,
    about,
    connection,
    field,
    optional,
    page,
)
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.v1 import planning_pb2 as pb


@strawberry.type(description="What the product is, and who it is for.")
class Brief:
    text: str = about("Markdown.")
    provenance: Provenance = about("Who wrote this version.")


@strawberry.type(description="Words of a person that a rule came from.")
class RuleSource:
    excerpt: str = about("The message's beginning.")
    session_id = optional("session_id", strawberry.ID, "Null if a person wrote the rule itself.")
    number = optional("number", Count, "The message's place in that session's log.")


@strawberry.type(description="Something that must be true of the product.")
class Rule:
    id: strawberry.ID
    key: str = about("R1, R2 and so on.")
    title: str = about("Unique in its project, ignoring case, accents and spacing.")
    description: str = about("The rule in full.")
    sources: list[RuleSource] = about("The latest 20.")
    story_keys: list[str] = about("The first 20 stories that cite it. `stories(rule:)` has them all.")
    story_count: int = about("How many stories cite it. With none, it is uncovered.")
    provenance: Provenance = about("Who wrote this version.")


@strawberry.type(description="One page of rules.")
class RuleConnection:
    nodes: list[Rule]
    page_info: PageInfo
    total: int = about("How many rules the project has.")
    uncovered: int = about("How many of them no story cites.")


@strawberry.type(description="A rule that was saved.")
class SavedRule:
    rule: Rule = about("As it stands now.")
    warnings: list[str] = about("Titles that are close in meaning, or why that check was skipped.")


@field(RuleConnection, InProject(VIEWER))
async def rules(
    info: Info,
    project_id: ProjectId,
    uncovered_only: Annotated[bool, argument("Only those that no story cites.")] = False,
    first: First = 50,
    after: str | None = None,
) -> RuleConnection:
    """A project's business rules with their coverage, oldest first."""
    scope = info.context.scope(project_id)
    request = pb.ListRulesRequest(scope=scope, page=page(first, after), uncovered_only=uncovered_only)
    found = await info.context.gateway.planning.ListRules(request)
    listed = connection(found.rules, found.next_cursor)
    return RuleConnection(**vars(listed), total=found.total, uncovered=found.uncovered)


@field(Brief, InProject(DEVELOPER))
async def save_brief(info: Info, project_id: ProjectId, text: str) -> pb.Brief:
    """Writes a new version of the brief."""
    request = pb.SaveBriefRequest(scope=info.context.scope(project_id), text=text)
    return await info.context.gateway.planning.SaveBrief(request)


@field(SavedRule, InProject(DEVELOPER))
async def save_rule(
    info: Info,
    project_id: ProjectId,
    rule: Annotated[str, argument("The id, key or title of the rule to amend. Empty adds one.")] = "",
    title: str = "",
    description: str = "",
) -> pb.SaveRuleResponse:
    """Adds a rule or amends one. What is empty stays as it is. Your own words become its source."""
    request = pb.SaveRuleRequest(
        scope=info.context.scope(project_id),
        rule=rule,
        title=title,
        description=description,
        sources=[pb.Source(excerpt=description or title)] if description or title else [],
    )
    return await info.context.gateway.planning.SaveRule(request)


QUERIES = [rules]
MUTATIONS = [save_brief, save_rule]

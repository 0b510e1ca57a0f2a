"""A project's brief and business rules."""

from typing import Annotated

import strawberry
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject
from tallyworks.gateway.api.fields import Count, about
from tallyworks.gateway.api.paging import PageInfo, Paging, connection_with
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import rules_pb2 as pb


@strawberry.type(description="What the product is, and who it is for.")
class Brief:
    text: str = about("Markdown.")
    provenance: Provenance = about("Who wrote this version.")


@strawberry.type(description="Words of a person that a rule came from.")
class RuleSource:
    excerpt: str = about("The message's beginning.")
    session_id: strawberry.ID | None = about("Null if a person wrote the rule itself.")
    number: Count | None = about("The message's place in that session's log.")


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


@query(RuleConnection, InProject(VIEWER))
async def rules(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    uncovered_only: Annotated[bool, argument("Only those that no story cites.")] = False,
) -> RuleConnection:
    """A project's business rules with their coverage, oldest first."""
    request = pb.ListRulesRequest(scope=scope, page=page, uncovered_only=uncovered_only)
    found = await gateway.planning.ListRules(request)
    return connection_with(
        RuleConnection, found.rules, found.next_cursor, total=found.total, uncovered=found.uncovered
    )


@mutation(Brief, InProject(DEVELOPER))
async def save_brief(gateway: Gateway, scope: ProjectScope, text: str) -> pb.Brief:
    """Writes a new version of the brief."""
    return await gateway.planning.SaveBrief(pb.SaveBriefRequest(scope=scope, text=text))


@mutation(SavedRule, InProject(DEVELOPER))
async def save_rule(
    gateway: Gateway,
    scope: ProjectScope,
    rule: Annotated[str, argument("The id, key or title of the rule to amend. Empty adds one.")] = "",
    title: str = "",
    description: str = "",
) -> pb.SaveRuleResponse:
    """Adds a rule or amends one. What is empty stays as it is. Your own words become its source."""
    request = pb.SaveRuleRequest(
        scope=scope,
        rule=rule,
        title=title,
        description=description,
        sources=[pb.Source(excerpt=description or title)] if description or title else [],
    )
    return await gateway.planning.SaveRule(request)

"""Recording the idea, its rules and its stories."""

from typing import Annotated

from pydantic import Field

from tallyworks.core.errors import invalid
from tallyworks.execution.chat import readings
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.tools.base import Arguments, Tool, Words
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.log_pb2 import ToolReturned
from tallyworks.v1.rules_pb2 import SaveBriefRequest, SaveRuleRequest, Source

MAX_BATCH = 30
EXCERPT_CHARACTERS = 300


def results(answer: pb.StoryResults) -> ToolReturned:
    """A story that was touched several times is shown once, as it now stands."""
    lines = {
        each.reference if each.HasField("error") else each.story.id: (
            f"{each.reference}: {each.error.message}"
            if each.HasField("error")
            else readings.standing(each.story)
        )
        for each in answer.results
    }
    text = "\n".join([*lines.values(), *answer.warnings]) or "There is no draft story."
    return ToolReturned(text=text, failed=any(each.HasField("error") for each in answer.results))


class WriteBrief(Tool):
    """Save the product's brief as `text`: who it is for, what it does, and what it leaves out. It replaces
    the earlier one, so an amended brief is the whole of it."""

    name = "write_brief"
    changes = True

    text: Words

    async def run(self, desk: Desk) -> ToolReturned:
        request = SaveBriefRequest(scope=desk.scope, request_id=desk.request_id, text=self.text)
        brief = await desk.services.planning.SaveBrief(request)
        return ToolReturned(text=f"Saved as version {brief.provenance.version}.")


class Rule(Arguments):
    title: Words
    description: Words
    messages: Annotated[
        list[int], Field(min_length=1, description="The numbers of the person's messages that it comes from.")
    ]
    amends: Annotated[str, Field(description="The key of an existing rule that this replaces.")] = ""


class RecordRules(Tool):
    """Record business `rules`. Each is saved or refused alone."""

    name = "record_rules"
    changes = True

    rules: Annotated[list[Rule], Field(min_length=1, max_length=MAX_BATCH)]

    async def run(self, desk: Desk) -> ToolReturned:
        heard = desk.chat.seats[desk.agent.name].heard

        async def save(rule: Rule, request_id: str) -> str:
            if not set(rule.messages) <= set(heard):
                numbers = ", ".join(map(str, list(heard)[-20:]))
                raise invalid(f"The person's messages have the numbers {numbers}.")
            sources = (
                Source(
                    session_id=desk.scope.session_id, number=each, excerpt=heard[each][:EXCERPT_CHARACTERS]
                )
                for each in dict.fromkeys(rule.messages)
            )
            saved = await desk.services.planning.SaveRule(
                SaveRuleRequest(
                    scope=desk.scope,
                    request_id=request_id,
                    rule=rule.amends,
                    title=rule.title,
                    description=rule.description,
                    sources=sources,
                )
            )
            return "\n".join([f"{saved.rule.key} {saved.rule.title}", *saved.warnings])

        return await desk.each(self.rules, save)


class Ticket(Arguments):
    title: Words
    description: Words
    depends_on: Annotated[
        tuple[Words, ...], Field(description="Titles or keys of earlier tickets that it needs.")
    ] = ()


class Story(Arguments):
    edits: Annotated[
        str, Field(description="The key of a story to change. Then give only the fields that change.")
    ] = ""
    title: str = ""
    epic: Annotated[str, Field(description="The title of the larger goal that it belongs to.")] = ""
    rules: Annotated[tuple[Words, ...], Field(description="Keys of the rules that it covers.")] = ()
    requirements: Annotated[
        tuple[Words, ...], Field(description="What the product must do, each testable.")
    ] = ()
    definition_of_ready: str = ""
    definition_of_done: str = ""
    tickets: Annotated[
        tuple[Ticket, ...], Field(description="All of them. Each becomes one pull request.")
    ] = ()
    question: Annotated[str, Field(description="To change a ready story: an answered question's key.")] = ""


class WriteStories(Tool):
    """Add or change `stories`. A new one needs every field but `edits` and `question`. Each is saved or
    refused alone, in order."""

    name = "write_stories"
    changes = True

    stories: Annotated[list[Story], Field(min_length=1, max_length=MAX_BATCH)]

    async def run(self, desk: Desk) -> ToolReturned:
        async def save(story: Story, request_id: str) -> str:
            fields = story.model_dump(exclude={"edits"})
            request = pb.SaveStoryRequest(
                scope=desk.scope, request_id=request_id, story=story.edits, **fields
            )
            saved = await desk.services.planning.SaveStory(request)
            tickets = ", ".join(ticket.key for ticket in saved.story.tickets) or "none"
            return "\n".join([f"{readings.standing(saved.story)} Tickets: {tickets}.", *saved.warnings])

        return await desk.each(self.stories, save)


class PromoteStories(Tool):
    """Make complete draft `stories`, given by key, ready to build. Where people promote, it proposes them."""

    name = "promote_stories"
    changes = True

    stories: Annotated[list[Words], Field(min_length=1, max_length=200)]

    async def run(self, desk: Desk) -> ToolReturned:
        request = pb.PromoteStoriesRequest(scope=desk.scope, request_id=desk.request_id, stories=self.stories)
        return results(await desk.services.planning.PromoteStories(request))


class ArchiveStory(Tool):
    """Take a draft `story`, given by key, out of the backlog."""

    name = "archive_story"
    changes = True

    story: Words

    async def run(self, desk: Desk) -> ToolReturned:
        request = pb.ArchiveStoryRequest(scope=desk.scope, request_id=desk.request_id, story=self.story)
        return ToolReturned(text=f"Archived {(await desk.services.planning.ArchiveStory(request)).key}.")

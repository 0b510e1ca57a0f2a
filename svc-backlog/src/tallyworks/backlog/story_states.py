"""What a story needs to be ready, and the moves between its states.

Everything here is pure, and takes a story with its tickets. `modules` are the names in the current map.
"""

from collections.abc import Collection

from tallyworks.backlog import checks, gates
from tallyworks.core.errors import Refusal, conflict
from tallyworks.core.names import enum_names
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.backlog_pb2 import TICKET_STATE_DONE, TICKET_STATE_TO_DO, Question, Ticket

DRAFT, READY = pb.STORY_STATE_DRAFT, pb.STORY_STATE_READY
IN_PROGRESS, DONE = pb.STORY_STATE_IN_PROGRESS, pb.STORY_STATE_DONE
NAMES = {state: name.replace("_", " ") for state, name in enum_names(pb.StoryState.DESCRIPTOR).items()}


def missing(story: pb.Story, modules: Collection[str]) -> list[str]:
    """The one check on every way to ready."""
    unplaced = [
        ticket.key
        for ticket in story.tickets
        if ticket.state != TICKET_STATE_DONE and ticket.module not in modules
    ]
    needs = {
        "a functional requirement": story.requirements,
        "a definition of ready": story.definition_of_ready,
        "a definition of done": story.definition_of_done,
        "a linked rule": story.rule_keys,
        "a ticket": story.tickets,
        f"a module of the map for {checks.listed(unplaced)}": not unplaced,
    }
    return [need for need, met in needs.items() if not met]


def settle(story: pb.Story, modules: Collection[str]) -> None:
    """Brings what is derived up to date, after any change to the story, its tickets or the map."""
    story.modules[:] = sorted({ticket.module for ticket in story.tickets if ticket.module})
    story.missing[:] = missing(story, modules)
    states = {ticket.state for ticket in story.tickets}
    if states == {TICKET_STATE_DONE}:
        story.state = DONE
    elif story.missing:
        story.state = DRAFT
    elif story.state != DRAFT:
        story.state = READY if states == {TICKET_STATE_TO_DO} else IN_PROGRESS
    if story.missing or story.state != DRAFT:
        story.proposed = False


def require_promotable(story: pb.Story, modules: Collection[str]) -> None:
    require_current(story)
    if story.state == DRAFT and (lacking := missing(story, modules)):
        message = f"{story.key} cannot be ready. It lacks {'; '.join(lacking)}."
        raise Refusal(common.ERROR_CODE_STORY_INCOMPLETE, message)


def promote(story: pb.Story, modules: Collection[str], *, only_propose: bool) -> None:
    """A story that is past draft stays as it is."""
    require_promotable(story, modules)
    if only_propose:
        story.proposed = True
    else:
        story.state = READY
        story.returned_because = ""
    settle(story, modules)


def send_back(story: pb.Story, reason: str) -> None:
    require_current(story)
    if story.state != READY and not story.proposed:
        message = f"{story.key} is {NAMES[story.state]}. Only a ready or a proposed story can be returned."
        raise conflict(message)
    story.state = DRAFT
    story.proposed = False
    story.returned_because = reason


def archive(story: pb.Story) -> None:
    _require_idle_draft(story, "archived")
    story.archived = True
    story.proposed = False
    for ticket in story.tickets:
        retire(ticket)


def retire(ticket: Ticket) -> None:
    if ticket.state != TICKET_STATE_DONE:
        ticket.archived = True
        ticket.first_in_module = False


def place(ticket: Ticket, module: str, modules: Collection[str]) -> bool:
    """False for a ticket that stays where it is: one that is merged, or under way in a module of the map."""
    if ticket.module != module:
        if ticket.state == TICKET_STATE_DONE or (gates.is_under_way(ticket) and ticket.module in modules):
            return False
        ticket.module = module
        ticket.first_in_module = False
    return True


def require_editable(story: pb.Story, cited: Question | None) -> None:
    if story.state != READY:
        _require_idle_draft(story, "edited")
    elif cited is None:
        raise Refusal(
            common.ERROR_CODE_DECISION_NEEDED,
            f"{story.key} is ready. To edit it, cite the answered question that calls for the change, "
            "or have a person return it to draft.",
        )
    elif not cited.HasField("answer"):
        message = f"{cited.key} has not been answered yet. Edit {story.key} once it is."
        raise Refusal(common.ERROR_CODE_QUESTION_OPEN, message)


def require_current(story: pb.Story) -> None:
    if story.archived:
        message = f"{story.key} is archived. Write a new story if it is wanted after all."
        raise Refusal(common.ERROR_CODE_STORY_ARCHIVED, message)


def _require_idle_draft(story: pb.Story, changed: str) -> None:
    require_current(story)
    if story.state != DRAFT:
        remedy = "A person can return it to draft." if story.state == READY else "Write a new story instead."
        message = f"{story.key} is {NAMES[story.state]}, and only a draft can be {changed}. {remedy}"
        raise Refusal(common.ERROR_CODE_STORY_NOT_DRAFT, message)
    if busy := [ticket.key for ticket in story.tickets if gates.is_under_way(ticket)]:
        message = f"{story.key} cannot be {changed} until work on {checks.listed(busy)} is merged or stopped."
        raise Refusal(common.ERROR_CODE_TICKET_UNDER_WAY, message)

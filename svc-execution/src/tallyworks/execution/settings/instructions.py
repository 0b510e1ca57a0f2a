"""What agents are told: the packaged prompts, a workspace's versions of them, and a project's additions."""

import difflib
import hashlib

from sqlalchemy.dialects.postgresql import distinct_on

from tallyworks.core.database import Queries, Transaction
from tallyworks.core.errors import conflict, invalid
from tallyworks.core.names import new_id
from tallyworks.core.records import MAX_PAGE, Records, now
from tallyworks.execution.agent.agent import Agent, packaged
from tallyworks.execution.text import paragraphs
from tallyworks.v1.actions_pb2 import InstructionChange
from tallyworks.v1.common_pb2 import Actor, Scope
from tallyworks.v1.learning_pb2 import Instructions, InstructionsRequest, ListInstructionsResponse

_versions = Records(Instructions, "instructions", columns="owner_id name")


def _owner(scope: Scope, is_prompt: bool) -> str:
    return scope.workspace_id if is_prompt else scope.project_id


def _in_effect(stored: Instructions) -> Instructions:
    stored.text = stored.text or (packaged(stored.name) if stored.is_prompt else "")
    stored.hash = hashlib.sha256(stored.text.encode()).hexdigest()[:12]
    return stored


class Current:
    """The latest version of everything that holds in one project."""

    def __init__(self, stored: list[Instructions]) -> None:
        self._stored = {(each.name, each.is_prompt): each for each in stored}

    @classmethod
    async def load(cls, db: Queries, scope: Scope) -> "Current":
        columns = _versions.c
        latest = _versions.table.select().where(columns.owner_id.in_((scope.workspace_id, scope.project_id)))
        latest = latest.ext(distinct_on(columns.owner_id, columns.name))
        return cls(
            await _versions.fetch(db, latest.order_by(columns.owner_id, columns.name, columns.id.desc()))
        )

    def of(self, name: str, *, is_prompt: bool) -> Instructions:
        return _in_effect(self._stored.get((name, is_prompt)) or Instructions(name=name, is_prompt=is_prompt))

    def told(self, agent: Agent) -> str:
        added = self.of(agent.family or agent.name, is_prompt=False).text
        prompts = (self.of(name, is_prompt=True).text for name in agent.prompts)
        return paragraphs(*prompts, added and f"This project's own instructions:\n{added}")


async def versions(db: Queries, request: InstructionsRequest) -> ListInstructionsResponse:
    """Newest first, and last of all what held before the first."""
    page, columns, size = request.page, _versions.c, request.page.size or MAX_PAGE
    theirs = _versions.table.select().where(
        columns.owner_id == _owner(request.scope, request.is_prompt), columns.name == request.name
    )
    earlier = theirs.where(columns.id < page.after) if page.after else theirs
    found = await _versions.fetch(db, earlier.order_by(columns.id.desc()).limit(size))
    found.append(Instructions(name=request.name, is_prompt=request.is_prompt))
    cursor = found[size - 1].id if len(found) > size else ""
    return ListInstructionsResponse(instructions=map(_in_effect, found[:size]), next_cursor=cursor)


def change_to(before: Instructions, text: str) -> InstructionChange:
    if "\0" in text:
        raise invalid("The text has a NUL character. If it is UTF-16, save it as UTF-8.")
    text = text.replace("\r\n", "\n").strip()
    after = _in_effect(Instructions(name=before.name, is_prompt=before.is_prompt, text=text))
    if after.hash == before.hash:
        raise conflict("That is the text in effect, so nothing would change.")
    lines = difflib.unified_diff(
        before.text.splitlines(), after.text.splitlines(), before.hash, after.hash, lineterm=""
    )
    # The packaged text is not copied, so that a workspace which goes back to it gets its later versions too.
    is_packaged = after.is_prompt and after.text == packaged(after.name)
    return InstructionChange(
        name=after.name,
        is_prompt=after.is_prompt,
        before=before.hash,
        text="" if is_packaged else after.text,
        diff="\n".join(lines),
    )


def check_applies(change: InstructionChange, latest: Instructions) -> None:
    if latest.hash != change.before and not change.added:
        message = "The text has changed since that diff was made, so it cannot be applied. Propose it again."
        raise conflict(message)


async def latest_for(db: Queries, scope: Scope, change: InstructionChange) -> Instructions:
    return (await Current.load(db, scope)).of(change.name, is_prompt=change.is_prompt)


async def apply(tx: Transaction, scope: Scope, change: InstructionChange, author: Actor) -> None:
    """The scope's session is the one in which it was approved. It can be repeated."""
    owner_id = _owner(scope, change.is_prompt)
    await tx.take_turn(f"instructions/{owner_id}")
    latest = await latest_for(tx, scope, change)
    if latest.session_id == scope.session_id or (change.added and change.added in latest.text):
        return
    check_applies(change, latest)
    version = Instructions(
        id=new_id(),
        owner_id=owner_id,
        name=change.name,
        is_prompt=change.is_prompt,
        text=paragraphs(latest.text, change.added) if change.added else change.text,
        author=author,
        at=now(),
        session_id=scope.session_id,
    )
    await _versions.add(tx, version)

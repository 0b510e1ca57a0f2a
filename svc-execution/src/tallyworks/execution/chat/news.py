"""What a person did in the backlog reaches the agent that it concerns, also if no chat with it is open."""

from tallyworks.execution import log
from tallyworks.execution.chat import outlines, talk
from tallyworks.execution.chat.team import TALKERS
from tallyworks.execution.services import Services
from tallyworks.execution.text import listed
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.execution_pb2 import Session
from tallyworks.v1.forms_pb2 import FormAnswered
from tallyworks.v1.stories_pb2 import StoryReturned


async def form_answered(services: Services, event: FormAnswered) -> None:
    """After its chat has closed, the answers are decisions and no more."""
    answers = (f"{each.key} {each.text} → {each.answer}" for each in event.questions)
    async with talk.floor(services, event.scope) as chat:
        if not chat.state.closed and not await log.caused(chat.tx, event.scope.project_id, event.form_id):
            await chat.post(talk.message(event.agent, listed("Answers:", answers), event.form_id))


async def story_returned(services: Services, event: StoryReturned) -> None:
    story, project_id = event.story, event.scope.project_id
    text = f"I have returned {story.key} ({story.title}) to draft: {story.returned_because}"
    posted = talk.message(talk.SECOND, text, event.id)
    async with services.db.transaction() as tx:
        await log.take_turn(tx, project_id)
        if await log.caused(tx, project_id, event.id):
            return
        for session, state in reversed(await outlines.open_in(tx, TALKERS, project_id)):
            if posted.agent in state.seats:
                scope = Scope(project_id=project_id, session_id=session.id, actor=event.scope.actor)
                if not (chat := await talk.take(tx, scope)).state.closed:
                    await chat.post(posted)
                    return
        # Returning a story takes at least this role. The model is that of the last chat.
        session = Session(scope=event.scope, role=MEMBER_ROLE_DEVELOPER)
        chats = await log.sessions.all(tx, log.sessions.c.project_id == project_id, log.IS_CHAT)
        for earlier in [each for each in chats if not each.advisory][-1:]:
            session.choice.CopyFrom(earlier.choice)
        await talk.create(tx, session, posted)

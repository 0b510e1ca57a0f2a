"""An agent's call to its model, through metering."""

from tallyworks.core.errors import Refusal
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.prose import written_call
from tallyworks.execution.agent.team import AT_THE_GATES
from tallyworks.execution.jobs import Job, Outage
from tallyworks.execution.services import Services
from tallyworks.execution.settings.instructions import Current
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.announcements_pb2 import TextStreamed
from tallyworks.v1.chat_pb2 import ROLE_SYSTEM, Message
from tallyworks.v1.execution_pb2 import PURPOSE_PROFILE, PURPOSE_RETROSPECTIVE
from tallyworks.v1.log_pb2 import ModelAnswered
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub


class OutOfMoney(Refusal):
    def __init__(self, completion: pb.Completion) -> None:
        super().__init__(completion.error.code, completion.error.message)
        self.budget = completion.stopped_by


def _call_id(job: Job, conversation: Conversation) -> str:
    return f"{job.session.id}/{conversation.first_asked}#{conversation.asking}"


async def call(services: Services, job: Job, conversation: Conversation, note: str) -> ModelAnswered:
    agent, in_round = conversation.agent, job.session.purpose in (PURPOSE_RETROSPECTIVE, PURPOSE_PROFILE)
    if conversation.instructions is None:
        told = (await Current.load(services.db, job.scope)).told(agent)
        conversation.instructions = Message(role=ROLE_SYSTEM, text=told)
    request = pb.CompleteRequest(
        call_id=_call_id(job, conversation),
        scope=agent.scope(job.scope, conversation.author),
        choice=agent.choice(job.session.choice),
        messages=[conversation.instructions, *conversation.messages],
        tools=conversation.menu,
        note=note,
        for_gates=agent.name in AT_THE_GATES,
        round_id=job.session.id if in_round else "",
        stream=not in_round,
    )
    async for frame in services.metering.Complete(request):
        # The last frame's text needs no broadcast: the stored answer follows at once.
        if frame.HasField("completion"):
            break
        if frame.text:
            streamed = TextStreamed(
                session_id=job.session.id,
                ticket_id=job.lease.ticket_id,
                actor=agent.actor,
                asked=conversation.asking,
                text=frame.text,
            )
            await services.bus.broadcast(streamed, job.session.project_id)
    completion = frame.completion

    if completion.error.code == common.ERROR_CODE_CONTEXT_TOO_LONG:
        return ModelAnswered(agent=agent.name, model=completion.model, too_long=True)
    if completion.error.code == common.ERROR_CODE_BUDGET:
        raise OutOfMoney(completion)
    if completion.HasField("error"):
        refusal = Refusal.of(completion.error)
        raise Outage.of(completion.error) if refusal.passing and not completion.platform_outage else refusal

    message = completion.message
    names = [tool.name for tool in agent.tools]
    if not message.calls and (written := written_call(message.text, names, f"call_{conversation.asking}")):
        message.calls.append(written)
    return ModelAnswered(
        agent=agent.name,
        model=completion.model,
        message=message,
        cut_off=completion.cut_off,
        used_tokens=completion.usage.input_tokens + completion.usage.output_tokens,
        context_tokens=completion.context_tokens,
    )


async def cancel(metering: MeteringServiceStub, job: Job, conversation: Conversation) -> None:
    await metering.CancelCall(pb.CancelCallRequest(scope=job.scope, call_id=_call_id(job, conversation)))

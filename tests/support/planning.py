"""A project to plan in, on a real backlog service."""

from dataclasses import dataclass, replace

import sqlalchemy as sa
from google.protobuf.descriptor_pool import Default
from google.protobuf.message_factory import GetMessageClass

from support.metering import eventually
from tallyworks.core.names import new_id
from tallyworks.core.rpc.client import Channel
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import planning_pb2
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.planning_pb2_grpc import PlanningServiceStub


@dataclass
class Plan:
    """Calls both of backlog's services in one scope: `await plan.ListRules()`."""

    stack: object
    channel: Channel
    scope: common.Scope

    @classmethod
    async def of(cls, stack, scope):
        channel = Channel(stack.settings, "backlog")
        stack.cleanup.push_async_callback(channel.close)
        plan = cls(stack, channel, scope)
        return plan if scope.project_id else plan.at(project_id=(await plan.CreateProject(name="Links")).id)

    def __getattr__(self, method):
        planned = method in planning_pb2.DESCRIPTOR.services_by_name["PlanningService"].methods_by_name
        request = GetMessageClass(Default().FindMessageTypeByName(f"tallyworks.v1.{method}Request"))
        stub = (PlanningServiceStub if planned else BacklogServiceStub)(self.channel)
        return lambda **fields: getattr(stub, method)(request(scope=self.scope, **fields))

    def at(self, **fields):
        scope = common.Scope()
        scope.CopyFrom(self.scope)
        scope.MergeFrom(common.Scope(**fields))
        return replace(self, scope=scope)

    def agent(self, name="architect", session_id="session"):
        return self.at(actor=common.Actor(kind=common.ACTOR_KIND_AGENT, id=name), session_id=session_id)

    async def add_rule(self, title):
        source = {"session_id": "session", "number": 1, "excerpt": "I said so"}
        return await self.SaveRule(title=title, description=f"About {title}", sources=[source])

    async def add_story(self, title, *tickets, **fields):
        """A story that lacks only modules. A ticket is a title, or a title and what it depends on."""
        drafts = [
            (ticket,) if isinstance(ticket, str) else ticket for ticket in tickets or [f"Build {title}"]
        ]
        complete = {
            "requirements": [f"{title} works"],
            "definition_of_ready": "It is clear",
            "definition_of_done": "It is tested",
            "rules": ["R1"],
            "tickets": [{"title": name, "depends_on": needs} for name, *needs in drafts],
        }
        return await self.SaveStory(title=title, **complete | fields)

    async def draw(self, **uses):
        modules = [
            {"name": name, "purpose": f"Does {name}", "uses": used.split()} for name, used in uses.items()
        ]
        return await self.SaveModuleMap(modules=modules)

    async def assign(self, **modules):
        return await self.AssignModules(
            assignments=[{"reference": reference, "module": module} for reference, module in modules.items()]
        )

    async def story(self, reference):
        return await self.GetStory(story=reference)

    async def claim(self, *keys, session_id="run"):
        ids = [(await self.FindTicket(reference=key)).id for key in keys]
        return await self.at(session_id=session_id).ClaimTicket(request_id=new_id(), candidate_ids=ids)

    async def move(self, key, **move):
        ticket = await self.FindTicket(reference=key)
        return await self.at(session_id=ticket.run_id, ticket_id=ticket.id).MoveTicket(
            request_id=new_id(), **move
        )

    async def pass_gates(self, key):
        await self.move(key, submit="c0ffee", branch=f"work/{key}")
        for gate in ("GATE_QA", "GATE_SECURITY"):
            await self.move(key, judge={"gate": gate, "commit": "c0ffee", "verdict": "VERDICT_APPROVE"})

    async def deliver(self, key):
        await self.claim(key)
        await self.pass_gates(key)
        await self.move(key, merge="c0ffee")

    async def events(self, kind):
        """The project's events of one type that are on the bus, once none is on its way."""
        runtime = self.stack.runtimes["backlog"]

        async def sent():
            return not (await runtime.db.execute(sa.text("SELECT 1 FROM outbox"))).all()

        await eventually(sent)
        subscription = await runtime.bus.jetstream.subscribe(
            f"events.{self.scope.project_id}.{kind.__name__}"
        )
        info = await subscription.consumer_info()
        total = info.num_pending + info.delivered.consumer_seq
        found = [kind.FromString((await subscription.next_msg()).data) for _ in range(total)]
        await subscription.unsubscribe()
        return found

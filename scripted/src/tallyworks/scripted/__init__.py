"""A model provider whose answers come from a script, for tests, benchmarks and the demo."""

from tallyworks.scripted.bill import Charge
from tallyworks.scripted.provider import ScriptedProvider
from tallyworks.scripted.script import Call, Fault, Message, Model, Raw, Reply, Request, Script, call

__all__ = [
    "Call",
    "Charge",
    "Fault",
    "Message",
    "Model",
    "Raw",
    "Reply",
    "Request",
    "Script",
    "ScriptedProvider",
    "call",
]

"""What a module map, a contract and a system may be. Everything here is pure, and tidies what it checks."""

import re
from collections.abc import Collection, Sequence

from tallyworks.backlog import checks
from tallyworks.core.errors import invalid
from tallyworks.core.names import is_pinned_image
from tallyworks.v1 import architecture_pb2 as pb

MAX_MODULES = 30
MAX_OFFERS = 40
MAX_SIGNATURE = 300
MAX_ACTORS = 20
MAX_SENTENCE = 500
CEILINGS = {"cpus": (8, "CPUs"), "memory_mib": (16384, "MiB of memory"), "processes": (4096, "processes")}

_NAME = re.compile(r"(?=.{1,30}$)[a-z0-9]+(-[a-z0-9]+)*")


def require_module(name: str, modules: Collection[str]) -> None:
    if name not in modules:
        valid = f"The modules are {checks.listed(modules)}." if modules else "Save a module map first."
        raise checks.unknown("module", name, valid)


def check_map(modules: Sequence[pb.Module]) -> None:
    checks.amount("modules in a map", modules, MAX_MODULES, least=1)
    for module in modules:
        _check_module(module)
    names = [module.name for module in modules]
    checks.distinct("modules", names)
    for module in modules:
        module.uses[:] = dict.fromkeys(module.uses)
        for used in module.uses:
            if used not in names:
                raise invalid(
                    f"{module.name} uses {checks.cut(used, 60)!r}, which is not in this map. Its modules are "
                    f"{checks.listed(names)}. Libraries and outside systems belong in the stack."
                )
    checks.refuse_cycle({module.name: module.uses for module in modules}, {}, "These modules use each other")
    for field, (ceiling, unit) in CEILINGS.items():
        asked = {module.name: getattr(module, field) for module in modules if getattr(module, field)}
        if sum(asked.values()) > ceiling:
            shares = ", ".join(f"{name} {share:,}" for name, share in asked.items())
            raise invalid(f"The modules may have {ceiling:,} {unit} in all, and ask for more: {shares}.")


def _check_module(module: pb.Module) -> None:
    name = module.name
    if not _NAME.fullmatch(name):
        raise invalid(
            f"{checks.cut(name, 60)!r} cannot name a module. "
            "Use up to 30 lower-case letters, digits and dashes, such as click-stats."
        )
    if name == "lead":
        raise invalid(
            "A module cannot be named lead, as its developer would be dev-lead. Choose another name."
        )
    module.purpose = checks.line(f"The purpose of {name}", module.purpose, MAX_SENTENCE)
    module.stack = checks.line(f"The stack of {name}", module.stack, least=0)
    if len({bool(getattr(module, field)) for field in CEILINGS}) > 1:
        raise invalid(
            f"{name} declares only some resources. Give CPUs, memory and processes, or none of them."
        )
    if module.image:
        module.image = checks.line(f"The image of {name}", module.image, 300)
        if not is_pinned_image(module.image):
            raise invalid(
                f"The image of {name}, {module.image!r}, is not pinned. "
                "Give a digest, or a tag other than latest, such as python:3.13-slim."
            )
    what = f"The reason for the image of {name}"
    module.image_reason = checks.line(
        what, module.image_reason, MAX_SENTENCE, least=10 if module.image else 0
    )


def check_offers(offers: Sequence[pb.Offer]) -> None:
    checks.amount("offers in a contract", offers, MAX_OFFERS, least=1)
    for place, offer in enumerate(offers, 1):
        if not offer.kind or offer.kind not in pb.OfferKind.values():
            raise invalid(
                f"Offer {place} has no kind. It is a function, a route, a command, an event or data."
            )
        offer.signature = checks.line(f"The signature of offer {place}", offer.signature, MAX_SIGNATURE)
        what = f"The description of offer {place}"
        offer.description = checks.line(what, offer.description, MAX_SENTENCE, least=0)


def check_system(system: pb.System) -> None:
    system.name = checks.line("The system's name", system.name, 100)
    system.description = checks.line("The system's description", system.description, MAX_SENTENCE, least=0)
    checks.amount("actors", system.actors, MAX_ACTORS)
    for place, actor in enumerate(system.actors, 1):
        actor.name = checks.line(f"The name of actor {place}", actor.name, 100)
        what = f"The description of {actor.name!r}"
        actor.description = checks.line(what, actor.description, MAX_SENTENCE, least=0)
    checks.distinct("actors", (actor.name for actor in system.actors))

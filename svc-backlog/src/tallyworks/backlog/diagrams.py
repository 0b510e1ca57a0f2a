"""C4 diagrams in Mermaid, drawn from the module map."""

import re
from collections.abc import Sequence

from tallyworks.v1.architecture_pb2 import Module, System

# Mermaid reads "direction TB" as a statement wherever it stands in a line, even between quotes.
_SPECIAL = re.compile(r"[^\w ,.-]|(?<=direction) ")


def _element(kind: str, alias: str, *texts: str) -> str:
    """Aliases are ours. Any character of a text that Mermaid or HTML could act on becomes an entity."""
    quoted = (_SPECIAL.sub(lambda found: f"#{ord(found[0])};", text) or " " for text in texts)
    return f"{kind}({alias}, " + ", ".join(f'"{text}"' for text in quoted) + ")"


def _actors(system: System) -> list[str]:
    return [
        _element(
            "System_Ext" if actor.is_system else "Person", f"actor{place}", actor.name, actor.description
        )
        for place, actor in enumerate(system.actors)
    ]


def _diagram(kind: str, lines: Sequence[str]) -> str:
    return "\n  ".join([kind, *lines]) + "\n"


def context(system: System) -> str:
    lines = [*_actors(system), _element("System", "product", system.name, system.description)]
    for place, actor in enumerate(system.actors):
        lines.append(_element("Rel", f"actor{place}, product", "Works with" if actor.is_system else "Uses"))
    return _diagram("C4Context", lines)


def container(system: System, modules: Sequence[Module]) -> str:
    """People are drawn as using the modules that no other module uses."""
    alias = {module.name: f"module{place}" for place, module in enumerate(modules)}
    lines = [*_actors(system), _element("System_Boundary", "product", system.name) + " {"]
    lines += [
        "  " + _element("Container", alias[each.name], each.name, each.stack, each.purpose)
        for each in modules
    ]
    lines.append("}")
    used = {name for module in modules for name in module.uses}
    people = [f"actor{place}" for place, actor in enumerate(system.actors) if not actor.is_system]
    links = [(person, alias[name]) for person in people for name in alias if name not in used]
    links += [(alias[module.name], alias[name]) for module in modules for name in module.uses]
    lines += [_element("Rel", f"{user}, {target}", "Uses") for user, target in links]
    return _diagram("C4Container", lines)

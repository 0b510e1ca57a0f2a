"""Puts together what the platform says to an agent."""

from collections.abc import Iterable


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part.strip() for part in parts if part.strip())


def listed(heading: str, items: Iterable[str], limit: int = 20) -> str:
    lines = [f"- {item}" for item in items]
    more = [f"- and {len(lines) - limit} more"] if len(lines) > limit else []
    return "\n".join([heading, *lines[:limit], *more]) if lines else ""

"""Holds a field to its declared access."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, TypeVar

from strawberry.extensions import FieldExtension

from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import Access
from tallyworks.gateway.context import RECHECK_S, Context
from tallyworks.v1.common_pb2 import ERROR_CODE_UNAVAILABLE

T = TypeVar("T")


class Guard(FieldExtension):
    """Checks access before a field resolves, and again before each item of a subscription.

    The project is the field's `project_id` argument, or else that of the object which has the field.
    """

    def __init__(self, access: Access) -> None:
        self.access = access

    def described(self, description: str | None) -> str:
        return f"{description}\n\nNeeds {self.access}."

    async def resolve_async(self, next_: Any, source: Any, info: Any, **arguments: Any) -> Any:
        project_id = arguments.get("project_id") or getattr(source, "project_id", "")
        await self.access.check(info.context, project_id)
        result = await next_(source, info, **arguments)
        return self._while_allowed(result, info.context, project_id) if inspect.isasyncgen(result) else result

    async def _while_allowed(
        self, items: AsyncGenerator[T, Any], context: Context, project_id: str
    ) -> AsyncIterator[T]:
        """Also checks while nothing comes, so that a quiet subscription ends with its access too."""
        async with aclosing(items):
            coming = asyncio.ensure_future(anext(items))
            try:
                while True:
                    changed = asyncio.ensure_future(context.gateway.access_changed.wait())
                    try:
                        await asyncio.wait(
                            (coming, changed), timeout=RECHECK_S, return_when="FIRST_COMPLETED"
                        )
                    finally:
                        changed.cancel()
                    if context.gateway.stopping:
                        raise Refusal(ERROR_CODE_UNAVAILABLE, "The gateway is restarting. Subscribe again.")
                    await self.access.check(context, project_id)
                    if coming.done():
                        yield coming.result()
                        coming = asyncio.ensure_future(anext(items))
            except StopAsyncIteration:
                return
            finally:
                coming.cancel()
                await asyncio.gather(coming, return_exceptions=True)

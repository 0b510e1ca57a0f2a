"""Fallback prices from genai-prices, which is large, and so is loaded only in a short-lived process."""

import asyncio
import sys
from collections.abc import Iterable

from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc


async def look_up(models: Iterable[pb.Model]) -> dict[tuple[str, str], pb.Model]:
    """The price and context window of each of these models that it knows, by provider and name."""
    asked = [
        pb.Model(provider=model.provider, name=model.name)
        for model in models
        if BUILT_INS[model.provider].library
    ]
    if not asked:
        return {}
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "tallyworks.catalog.library_reader", stdin=pipe, stdout=pipe
    )
    answer, _ = await process.communicate(rpc.ListModelsResponse(models=asked).SerializeToString())
    if process.returncode:
        raise RuntimeError(f"Reading genai-prices ended with status {process.returncode}")
    return {(model.provider, model.name): model for model in rpc.ListModelsResponse.FromString(answer).models}

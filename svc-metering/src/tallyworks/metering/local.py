"""Embedding models that run in this process, for teams whose provider has none."""

import asyncio
import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tallyworks.core.errors import Refusal
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.metering_pb2 import EmbedRequest

# Attention takes memory by the square of a text's length, for each text in a batch.
BATCH = 8


class LocalModels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._models: dict[str, Any] = {}
        self._thread = ThreadPoolExecutor(1, "embeddings")

    async def embed(self, name: str, request: EmbedRequest) -> tuple[list[Sequence[float]], int]:
        """The vectors, and the tokens that the model read. It leaves out the end of a long text."""
        if request.dimensions:
            raise Refusal(
                common.ERROR_CODE_NOT_SUPPORTED, "A local model has one size. Leave out dimensions."
            )
        return await asyncio.wrap_future(self._thread.submit(self._embed, name, list(request.texts)))

    def _embed(self, name: str, texts: list[str]) -> tuple[list[Sequence[float]], int]:
        if name not in self._models:
            self._models[name] = self._load(name)
        model = self._models[name]
        return [vector.tolist() for vector in model.embed(texts, batch_size=BATCH)], model.token_count(texts)

    def _load(self, name: str) -> Any:
        try:
            fastembed = importlib.import_module("fastembed")
        except ImportError:
            message = "Local embeddings are an extra. Install Tallyworks with `embeddings`, then restart."
            raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message) from None
        if name not in (model["model"] for model in fastembed.TextEmbedding.list_supported_models()):
            message = f"fastembed has no model named {name}. Name one from its list of supported models."
            raise Refusal(common.ERROR_CODE_UNKNOWN_MODEL, message)
        try:
            return fastembed.TextEmbedding(name, cache_dir=str(self._folder))
        except (ValueError, OSError):
            message = f"{name} could not be downloaded. Check that metering can reach huggingface.co."
            raise Refusal(common.ERROR_CODE_UNAVAILABLE, message) from None

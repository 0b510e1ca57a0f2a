"""Embeddings inside metering. The test with a real model runs where the extra is installed."""

import sys

import pytest

from tallyworks.core.errors import Refusal
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import metering_pb2 as pb

NAME = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture
async def embed(project):
    await project.set_budget("0")
    model = catalog.Model(provider="local", name=NAME)
    await project.catalog.AddModel(rpc.AddModelRequest(scope=project.scope, model=model))
    choice = catalog.ModelChoice(model=f"local/{NAME}")
    return lambda *texts: project.metering.Embed(
        pb.EmbedRequest(scope=project.scope, choice=choice, texts=texts), timeout=120
    )


async def test_without_the_extra_the_error_says_what_to_install(project, embed, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(Refusal, match="with `embeddings`"):
        await embed("one")
    assert await project.settled() == []


async def test_a_real_model_puts_related_texts_closer_and_costs_nothing(project, embed):
    fastembed = pytest.importorskip("fastembed")
    from fastembed.common.model_description import ModelSource, PoolingType

    with pytest.raises(Refusal, match="no model named"):
        await embed("one")
    fastembed.TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), dim=384)
    answer = await embed("Fix the rounding in totals", "Sums are rounded wrongly", "A red bicycle " * 900)
    query, related, other = (vector.values for vector in answer.vectors)
    assert sum(map(float.__mul__, query, related)) > sum(map(float.__mul__, query, other)) + 0.2
    (row,) = await project.settled()
    assert (row.cost_micros, row.estimated, row.provider, len(query)) == (0, False, "local", 384)
    assert row.input_tokens == answer.input_tokens > 100

"""Real providers' responses, read as their index says, wherever the network splits them."""

import hashlib
import itertools
import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from tallyworks.core.outbound import retry_after_s
from tallyworks.metering import embeddings, failures
from tallyworks.metering.dialects import DIALECTS
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.catalog_pb2 import Dialect

FOLDER = Path(__file__).parents[3] / "shared" / "recordings"
if not FOLDER.exists():
    pytest.skip("The recordings are not beside the checkout.", allow_module_level=True)

INDEX = json.loads((FOLDER / "index.json").read_text())["recordings"]
COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
ERROR_CODES = {402: "PROVIDER_CREDIT", 404: "BAD_REQUEST", 429: "RATE_LIMITED"}


def recordings(*kinds):
    found = [entry for entry in INDEX if entry["kind"] in kinds]
    return pytest.mark.parametrize("entry", found, ids=[entry["file"] for entry in found])


def splits(data):
    """Whole, byte by byte, and cut at random."""
    yield [data]
    yield [data[at : at + 1] for at in range(len(data))]
    chance = random.Random(1)
    for _ in range(20):
        cuts = [0, *sorted(chance.sample(range(len(data)), chance.randint(1, 12))), len(data)]
        yield [data[start:end] for start, end in itertools.pairwise(cuts)]


def digest(pieces):
    return hashlib.sha256("".join(pieces).encode()).hexdigest()


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return None


def expected_counts(entry):
    expected = entry["expected"]
    counts = {name: expected[name] for name in COUNTS if expected.get(name) is not None}
    for iteration in expected.get("extra_iterations", ()):
        for name in counts.keys() & iteration.keys():
            counts[name] += iteration[name]
    if expected.get("cache_write_1h_tokens") is not None:
        counts["cache_write_hour_tokens"] = expected["cache_write_1h_tokens"]
    # Only the cost shows that this gateway left reasoning out of every total. By its counts alone,
    # it looks like the hubs whose reasoning must not be added.
    if entry["derived_by"].endswith("cost-arithmetic"):
        counts["output_tokens"] = expected["reported_completion_tokens"]
    return counts


@recordings("stream", "chat")
def test_an_answer(entry):
    expected = entry["expected"]
    for pieces in splits((FOLDER / entry["file"]).read_bytes()):
        reading = DIALECTS[Dialect.Value(f"DIALECT_{entry['dialect'].upper()}")].reading()
        for piece in pieces:
            reading.feed(piece)
        reading.close()

        assert digest(reading.text) == expected["text_sha256"]
        assert digest(reading.thinking) == expected.get("reasoning_text_sha256", digest([]))
        assert "".join(reading.refusal) == expected.get("refusal", "")
        assert reading.finish == expected["finish_reason"]
        assert reading.bill.counts == expected_counts(entry)
        assert reading.bill.host == expected["upstream_provider"]
        assert (reading.complaint and reading.complaint.message) == (expected["error"] or {}).get("message")
        assert reading.ended or reading.complaint
        for call, wanted in zip(reading.tool_calls(), expected["tool_calls"], strict=True):
            assert call.id == (wanted["id"] or call.id) != ""
            assert (call.name, parsed(call.arguments)) == (wanted["name"], wanted["arguments"])
            assert reading.cut_off or wanted["arguments"] is not None

        cost = expected["cost"]
        if cost is not None:
            upstream = expected["upstream_inference_cost"] if expected["is_byok"] else 0
            cost = Decimal(str(cost)) + Decimal(str(upstream))
        assert reading.bill.charged_usd == cost

        material = reading.material()
        if signatures := expected.get("signature_sha256"):
            thoughts = [block for block in material if isinstance(block, dict)]
            assert [digest(block.get("signature") or block["data"]) for block in thoughts] == signatures
        if kinds := expected.get("reasoning_detail_types"):
            assert [detail["type"] for detail in material["message"]["reasoning_details"]] == kinds


@recordings("error")
def test_an_error(entry):
    complaint = failures.read_response(entry["status"], (FOLDER / entry["file"]).read_bytes())
    assert complaint.message.startswith(entry["expected"]["error"]["message"])
    after_s = retry_after_s({name.title(): value for name, value in entry.get("headers", {}).items()})
    failure = failures.classify(complaint, "acme", "a-key", after_s)
    code = ERROR_CODES.get(entry["status"], "CONTEXT_TOO_LONG")
    assert common.ErrorCode.Name(failure.code) == f"ERROR_CODE_{code}"
    assert (failure.retry, failure.after_s) == (code == "RATE_LIMITED", "retry-after" in entry["file"])


@recordings("embeddings")
def test_embeddings(entry):
    expected, body = entry["expected"], json.loads((FOLDER / entry["file"]).read_bytes())
    vectors = embeddings.read_vectors(body)
    assert [len(vector) for vector in vectors] == [expected["dimensions"]] * expected["vectors"]
    assert vectors[0][0] == expected["first_value"]
    assert embeddings.read_bill(body).counts["input_tokens"] == expected["input_tokens"]

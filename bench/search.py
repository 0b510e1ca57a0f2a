"""Measures search through GraphQL: what it finds with a real embedding model, and how long it takes.

    .venv/bin/python bench/search.py recall PATH_TO_A_CLONE_OF_HTTPX
    .venv/bin/python bench/search.py speed [PASSAGES]

It needs the `embeddings` extra. An answer in `search_questions.tsv` is a file's name and a part of a heading.
"""

import csv
import json
import os
import random
import statistics
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from titles import load_model

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.installation import installed
from support.repositories import Repository

MODES = ("WORDS", "MEANING", "BOTH")
Embed = Callable[[list[str]], Any]
Search = Callable[[str, str], Any]


@contextmanager
def searching(repository: str, embed: Embed) -> Iterator[Search]:
    """An installation whose index is complete, with `embed` behind an OpenAI-compatible endpoint."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            data = [{"index": at, "embedding": each.tolist()} for at, each in enumerate(embed(texts))]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data, "usage": {"prompt_tokens": len(texts)}}).encode())

        def log_message(self, *_: Any) -> None:
            return

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, installed() as tallyworks:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        tallyworks.up()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        tallyworks.run("provider", "add", "own", "--dialect", "openai", "--url", url)
        tallyworks.run("model", "add", "own/vectors", "--embedding", "--price", "0/0")
        tallyworks.run("model", "use", "own/vectors", "--embedding")
        project_id = tallyworks.json("project", "create", "docs", "--repo", repository)["id"]
        query = """query($project: ID!, $text: String!, $mode: SearchMode) {
            search(projectId: $project, text: $text, mode: $mode, limit: 5) {
                degraded results { source heading }
            }
        }"""

        def search(text: str, mode: str) -> Any:
            return tallyworks.api.ask(query, project=project_id, text=text, mode=mode)

        started = time.monotonic()
        search("first", "WORDS")
        print(f"Indexed by words in {time.monotonic() - started:.1f} s")
        while short := search("first", "BOTH")["degraded"]:
            assert "being embedded" in short[0], short
        print(f"Embedded after {time.monotonic() - started:.1f} s")
        yield search
        server.shutdown()


def recall(repository: str) -> None:
    with Path(__file__).with_name("search_questions.tsv").open() as file:
        questions = list(csv.DictReader(file, delimiter="\t"))

    def answers(result: Any, wanted: str) -> bool:
        places = (each.split("#") for each in wanted.split("|"))
        return any(result["source"].endswith(name) and part in result["heading"] for name, part in places)

    with searching(repository, load_model().embed) as search:
        for mode in MODES:
            found = [
                [answers(result, each["answers"]) for result in search(each["question"], mode)["results"]]
                for each in questions
            ]
            first = sum(any(each[:1]) for each in found)
            print(f"{mode}: {sum(map(any, found))} of {len(found)} in the first five, {first} first")


def speed(passages: str = "100000") -> None:
    """Made-up words, as unevenly frequent as real ones, and random vectors of 384 dimensions."""
    chance = random.Random(1)
    vocabulary = ["".join(chance.choices("abcdefghiklmnoprtuw", k=7)) for _ in range(50_000)]
    weights = np.cumsum([1 / rank for rank in range(1, len(vocabulary) + 1)]).tolist()

    def words(count: int) -> str:
        return " ".join(chance.choices(vocabulary, cum_weights=weights, k=count))

    def embed(texts: list[str]) -> Any:
        return (np.random.default_rng(zlib.crc32(each.encode())).normal(size=384).round(3) for each in texts)

    files = {
        f"docs/{number}.md": "".join(f"# {words(3)}\n\n{words(70)}\n\n" for _ in range(50))
        for number in range(int(passages) // 50)
    }
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository.make(Path(folder, "docs"), files)
        with searching(str(repository.path), embed) as search:
            for mode in MODES:
                times_ms = []
                for _ in range(41):
                    started = time.perf_counter()
                    search(words(6), mode)
                    times_ms.append((time.perf_counter() - started) * 1000)
                print(f"{mode}: median {statistics.median(times_ms):.0f} ms, slowest {max(times_ms):.0f} ms")
    print(f"Load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    {"recall": recall, "speed": speed}[sys.argv[1]](*sys.argv[2:])

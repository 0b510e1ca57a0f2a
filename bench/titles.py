"""Scores thresholds for similar titles with a real embedding model, on model-labelled pairs.

    .venv/bin/python bench/titles.py [MODEL]

It needs the `embeddings` extra. Each title has one rewording, and one near miss: another feature of the same
product. Choose a threshold on `title_pairs.tsv`, and report it on `title_pairs_held_out.tsv`, which is about
other products. MODEL is in fastembed's list, or is an ONNX export with mean pooling.
"""

import csv
import sys
from itertools import combinations
from pathlib import Path

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType


def load_model(name: str = "Xenova/all-MiniLM-L6-v2") -> TextEmbedding:
    if name not in (model["model"] for model in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    return TextEmbedding(name)


def score(model: TextEmbedding, filename: str) -> None:
    with Path(__file__).with_name(filename).open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    titles = sorted({row[column] for row in rows for column in ("first", "second")})
    embedded = zip(titles, model.embed(titles), strict=True)
    vectors = {title: vector / (vector @ vector) ** 0.5 for title, vector in embedded}
    groups = {
        "Rewordings": [(row["first"], row["second"]) for row in rows if row["same"] == "yes"],
        "Near misses": [(row["first"], row["second"]) for row in rows if row["same"] == "no"],
        "Other pairs": list(combinations({row["first"] for row in rows}, 2)),
    }
    print(f"\n{filename}")
    print("| Threshold |", " | ".join(f"{group}, of {len(pairs)}" for group, pairs in groups.items()), "|")
    for threshold in (0.65, 0.70, 0.75, 0.80, 0.85, 0.90):
        warned = (sum(vectors[a] @ vectors[b] >= threshold for a, b in pairs) for pairs in groups.values())
        print(f"| {threshold:.2f} |", " | ".join(map(str, warned)), "|")


def main(*name: str) -> None:
    model = load_model(*name)
    for filename in ("title_pairs.tsv", "title_pairs_held_out.tsv"):
        score(model, filename)


if __name__ == "__main__":
    main(*sys.argv[1:])

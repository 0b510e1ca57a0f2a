"""The built-in providers and their packaged models."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from google.protobuf.json_format import ParseDict

from tallyworks.v1 import catalog_pb2 as pb


@dataclass(frozen=True)
class BuiltIn:
    provider: pb.Provider
    models: dict[str, pb.Model]
    library: str
    free: bool
    key_check: str


def _built_in(name: str, row: dict[str, Any]) -> BuiltIn:
    models = {
        model: ParseDict(facts, pb.Model(provider=name, name=model))
        for model, facts in row.pop("models", {}).items()
    }
    library, free, key_check = row.pop("library", ""), row.pop("free", False), row.pop("key_check", "")
    provider = pb.Provider(
        name=name,
        built_in=True,
        needs_key="key_variables" in row,
        default_model=next((model.name for model in models.values() if model.abilities.tools), ""),
    )
    return BuiltIn(ParseDict(row, provider), models, library, free, key_check)


_TABLE = tomllib.loads(files("tallyworks.catalog").joinpath("packaged.toml").read_text())
BUILT_INS = {name: _built_in(name, row) for name, row in _TABLE.items()}


def at_url(url: str) -> BuiltIn | None:
    return next((one for one in BUILT_INS.values() if one.provider.url == url), None)

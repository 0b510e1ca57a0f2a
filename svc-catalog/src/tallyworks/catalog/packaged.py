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
    every_model: pb.Model
    library: str
    free: bool
    key_check: str


def _built_in(name: str, row: dict[str, Any]) -> BuiltIn:
    models = {
        model: ParseDict(facts, pb.Model(provider=name, name=model))
        for model, facts in row.pop("models", {}).items()
    }
    every_model = ParseDict(row.pop("every_model", {}), pb.Model())
    library, free, key_check = row.pop("library", ""), row.pop("free", False), row.pop("key_check", "")
    provider = pb.Provider(
        name=name,
        built_in=True,
        needs_key="key_variables" in row,
    )
    return BuiltIn(ParseDict(row, provider), models, every_model, library, free, key_check)


_TABLE = tomllib.loads(files("tallyworks.catalog").joinpath("packaged.toml").read_text())
BUILT_INS = {name: _built_in(name, row) for name, row in _TABLE.items()}


def behind(provider: pb.Provider) -> BuiltIn | None:
    """The built-in provider that answers at a provider's URL."""
    at_url = (one for one in BUILT_INS.values() if one.provider.url == provider.url)
    return next(at_url, BUILT_INS.get(provider.proxy_for))

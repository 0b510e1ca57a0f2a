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
    library: str = ""
    free: bool = False
    list_path: str = ""
    key_check: str = ""

    @property
    def priced_by_list(self) -> bool:
        return self.provider.lists_models and not (self.library or self.free)


def _built_in(name: str, row: dict[str, Any]) -> BuiltIn:
    models = {
        model: ParseDict(facts, pb.Model(provider=name, name=model))
        for model, facts in row.pop("models", {}).items()
    }
    every_model = ParseDict(row.pop("every_model", {}), pb.Model())
    own = {key: row.pop(key) for key in ("library", "free", "list_path", "key_check") if key in row}
    provider = pb.Provider(name=name, built_in=True, needs_key="key_variables" in row)
    return BuiltIn(ParseDict(row, provider), models, every_model, **own)


_TABLE = tomllib.loads(files("tallyworks.catalog").joinpath("packaged.toml").read_text())
BUILT_INS = {name: _built_in(name, row) for name, row in _TABLE.items()}


def behind(provider: pb.Provider) -> BuiltIn | None:
    """The built-in provider that answers at a provider's URL."""
    at_url = (one for one in BUILT_INS.values() if one.provider.url == provider.url)
    return next(at_url, BUILT_INS.get(provider.proxy_for))

"""The providers that a workspace sees: the built-in ones, and its own, which may take a built-in's name."""

import re

from yarl import URL

from tallyworks.catalog import packaged
from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal, invalid
from tallyworks.core.records import Records
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND

MAX_PER_WORKSPACE = 100
WIRE_DIALECTS = (pb.DIALECT_OPENAI, pb.DIALECT_RESPONSES, pb.DIALECT_ANTHROPIC, pb.DIALECT_OLLAMA)

added = Records(pb.Provider, "providers", key="workspace_id name")


def base_url(text: str) -> str:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or re.search(r"\s", text.strip()):
        raise invalid("A provider's URL looks like https://host/v1 or http://host:8080.")
    if url.user or url.password or url.query_string or url.fragment:
        raise invalid("Remove the credentials, query or fragment from the URL. A key is saved on its own.")
    return str(url).rstrip("/")


def typed(request: rpc.SaveProviderRequest) -> pb.Provider:
    """What is stored: only what the person said."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,49}", request.name):
        raise invalid("A provider's name has 1 to 50 letters, digits, dots, dashes or underscores.")
    if request.dialect not in WIRE_DIALECTS:
        raise invalid("A provider's dialect is openai, responses, anthropic or ollama.")
    if request.proxy_for and request.proxy_for not in packaged.BUILT_INS:
        raise invalid("A proxy stands for a built-in provider. `tallyworks provider list` shows their names.")
    return pb.Provider(
        proxy_for=request.proxy_for,
        workspace_id=request.scope.workspace_id,
        name=request.name,
        dialect=request.dialect,
        url=base_url(request.url),
        limit_name=request.limit_name,
        bills_cancelled=request.bills_cancelled,
    )


def completed(stored: pb.Provider) -> pb.Provider:
    """Adds what is known of the server at that URL, or else what its dialect implies."""
    anthropic = stored.dialect == pb.DIALECT_ANTHROPIC
    provider = pb.Provider(lists_models=True, embeds=not anthropic)
    if known := packaged.behind(stored):
        provider.CopyFrom(known.provider)
    provider.built_in = (provider.name, provider.url) == (stored.name, stored.url)
    provider.needs_key &= provider.url == stored.url
    provider.MergeFrom(stored)
    provider.cache_marks |= anthropic
    if provider.dialect == pb.DIALECT_OPENAI and not provider.limit_name:
        provider.limit_name = pb.LIMIT_NAME_BOTH
    if provider.built_in:
        provider.ClearField("workspace_id")
    else:
        provider.ClearField("key_variables")
        provider.ClearField("default_model")
    return provider


async def visible(db: Queries, workspace_id: str) -> dict[str, pb.Provider]:
    own = await added.all(db, added.c.workspace_id == workspace_id)
    built_in = {name: one.provider for name, one in packaged.BUILT_INS.items()}
    return built_in | {provider.name: completed(provider) for provider in own}


async def get(db: Queries, workspace_id: str, name: str) -> pb.Provider:
    provider = (await visible(db, workspace_id)).get(name)
    if provider is None:
        message = f"There is no provider named {name[:50]!r}. Add it with `tallyworks provider add`."
        raise Refusal(ERROR_CODE_NOT_FOUND, message)
    return provider


async def save(db: Queries, stored: pb.Provider) -> pb.Provider:
    others = await added.all(db, added.c.workspace_id == stored.workspace_id, added.c.name != stored.name)
    if len(others) >= MAX_PER_WORKSPACE:
        raise invalid(f"A workspace has at most {MAX_PER_WORKSPACE} providers of its own. Reuse a name.")
    await added.save(db, stored)
    return completed(stored)


async def remove(db: Queries, workspace_id: str, name: str) -> None:
    if not await added.delete(db, added.c.workspace_id == workspace_id, added.c.name == name):
        await get(db, workspace_id, name)
        raise invalid(f"{name} is built in. To stop using it, switch its models off.")

"""Model providers, and people's keys for them."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.names import git_host
from tallyworks.gateway.access import DEVELOPER, OWNER, VIEWER, InWorkspace, ServiceToken
from tallyworks.gateway.api.fields import Info, about, enum, field, optional
from tallyworks.gateway.webhooks import endpoints
from tallyworks.v1 import catalog_pb2 as pb

# For requests that wait for a provider.
REMOTE_TIMEOUT_S = 100

Dialect: Any = enum(pb.Dialect.DESCRIPTOR, "The wire format of a provider's calls.")
LimitName: Any = enum(
    pb.LimitName.DESCRIPTOR, "The names under which the OpenAI dialect sends the output limit."
)


@strawberry.type(description="Where model calls go. An ability is true only where it is known to work.")
class Provider:
    name: str = about("The first part of its models' ids.")
    dialect: Dialect = about("The wire format that it speaks.")
    url: str = about("What the dialect's official SDK takes as its base URL.")
    built_in: bool = about("False for one that the workspace added.")
    proxy_for = optional("proxy_for", str, "The built-in provider whose abilities it has.")
    limit_name = optional("limit_name", LimitName, "Null in the dialects that have only one.")
    needs_key: bool = about("Whether calls need a saved key.")
    key_variables: list[str] = about("Environment variables that usually hold its key.")
    default_model = optional("default_model", str, "What a run uses when there is only a key.")
    lists_models: bool = about("Whether `syncModels` can read its models.")
    embeds: bool = about("Whether it serves embeddings.")
    routes: bool = about("Whether it takes a routing preference.")
    cache_marks: bool = about("Whether it takes marks that say what to cache.")
    reports_cost: bool = about("Whether its answers say what they cost.")
    bills_cancelled: bool = about("Whether a cancelled call is booked at its whole output limit.")


@strawberry.type(description="One of your keys. Its secret is never shown.")
class Key:
    id: strawberry.ID
    provider: str = about("A provider's name, or a git host's URL.")
    url: str = about("The only address that it is sent to.")
    saved_at: Timestamp = about("When you saved it.")


@strawberry.type(description="What moving the keys under the current master key did.")
class Rewrapped:
    rewrapped: int = about("Keys that were moved.")
    unreadable: int = about("Keys that neither master key opens.")


@field(list[Provider], InWorkspace(VIEWER))
async def providers(info: Info) -> list[pb.Provider]:
    """The built-in providers, then the workspace's own, of which there are at most 100."""
    request = pb.ListProvidersRequest(scope=info.context.scope())
    return list((await info.context.gateway.catalog.ListProviders(request)).providers)


@field(Provider, InWorkspace(OWNER))
async def save_provider(
    info: Info,
    name: str,
    dialect: Dialect,
    url: str,
    limit_name: LimitName | None = None,
    proxy_for: str = "",
    bills_cancelled: bool = False,
) -> pb.Provider:
    """Adds a provider, or replaces the one of that name. A change of URL deletes the keys for the old one."""
    request = pb.SaveProviderRequest(
        scope=info.context.scope(),
        name=name,
        dialect=dialect,
        url=url,
        limit_name=limit_name or pb.LIMIT_NAME_UNSPECIFIED,
        proxy_for=proxy_for,
        bills_cancelled=bills_cancelled,
    )
    return await info.context.gateway.catalog.SaveProvider(request)


@field(bool, InWorkspace(OWNER))
async def remove_provider(info: Info, name: str) -> bool:
    """Removes a provider that the workspace added, and everyone's keys for it."""
    await info.context.gateway.catalog.RemoveProvider(
        pb.RemoveProviderRequest(scope=info.context.scope(), name=name)
    )
    return True


@field(list[Key], InWorkspace(VIEWER))
async def keys(info: Info) -> list[pb.Key]:
    """Your keys, at most one for each provider."""
    return list(
        (await info.context.gateway.catalog.ListKeys(pb.ListKeysRequest(scope=info.context.scope()))).keys
    )


@field(bool, InWorkspace(DEVELOPER))
async def save_key(info: Info, provider: str, key: str) -> bool:
    """Stores your key for a provider, in place of any other. For a git host's token, give its URL."""
    gateway, scope = info.context.gateway, info.context.scope()
    if not (url := git_host(provider)):
        found = await gateway.catalog.ListProviders(pb.ListProvidersRequest(scope=scope, name=provider))
        url = found.providers[0].url
    sealed = gateway.vault.seal(key.strip(), url)
    await gateway.catalog.SaveKey(pb.SaveKeyRequest(scope=scope, provider=provider, key=sealed))
    return True


@field(bool, InWorkspace(DEVELOPER))
async def test_key(info: Info, provider: str) -> bool:
    """Asks the provider whether your key is valid, at no cost. Anything but yes is an error with a code."""
    request = pb.TestKeyRequest(scope=info.context.scope(), provider=provider)
    await info.context.gateway.catalog.TestKey(request, timeout=REMOTE_TIMEOUT_S)
    return True


@field(bool, InWorkspace(VIEWER))
async def delete_key(info: Info, provider: str) -> bool:
    """Deletes your key for a provider."""
    await info.context.gateway.catalog.DeleteKey(
        pb.DeleteKeyRequest(scope=info.context.scope(), provider=provider)
    )
    return True


@field(Rewrapped, ServiceToken())
async def rewrap_keys(info: Info) -> pb.RewrapKeysResponse:
    """Moves every key and webhook secret under the current master key, so that the previous one can go."""
    gateway = info.context.gateway
    report = await gateway.catalog.RewrapKeys(pb.RewrapKeysRequest())
    await endpoints.rewrap(gateway.db, gateway.vault, report)
    return report


QUERIES = [providers, keys]
MUTATIONS = [save_provider, remove_provider, save_key, test_key, delete_key, rewrap_keys]

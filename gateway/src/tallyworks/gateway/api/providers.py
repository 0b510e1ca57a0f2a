"""Model providers, and people's keys for them."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.names import git_host
from tallyworks.gateway.access import DEVELOPER, OWNER, VIEWER, InWorkspace, ServiceToken
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import WorkspaceScope
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.webhooks import endpoints
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc

# For requests that wait for a provider.
REMOTE_TIMEOUT_S = 100

Dialect: Any = enum(pb.Dialect, "The wire format of a provider's calls.")
LimitName: Any = enum(pb.LimitName, "The names under which the OpenAI dialect sends the output limit.")


@strawberry.type(description="Where model calls go. An ability is true only where it is known to work.")
class Provider:
    name: str = about("The first part of its models' ids.")
    dialect: Dialect = about("The wire format that it speaks.")
    url: str = about("What the dialect's official SDK takes as its base URL.")
    built_in: bool = about("False for one that the workspace added.")
    proxy_for: str | None = about("The built-in provider whose abilities it has.")
    limit_name: LimitName | None = about("Null in the dialects that have only one.")
    needs_key: bool = about("Whether calls need a saved key.")
    key_variables: list[str] = about("Environment variables that usually hold its key.")
    default_model: str | None = about("What a run uses when there is only a key.")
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


@query(list[Provider], InWorkspace(VIEWER))
async def providers(gateway: Gateway, scope: WorkspaceScope) -> list[pb.Provider]:
    """The built-in providers, then the workspace's own, of which there are at most 100."""
    return list((await gateway.catalog.ListProviders(rpc.ListProvidersRequest(scope=scope))).providers)


@mutation(Provider, InWorkspace(OWNER))
async def save_provider(
    gateway: Gateway,
    scope: WorkspaceScope,
    name: str,
    dialect: Dialect,
    url: str,
    limit_name: LimitName | None = None,
    proxy_for: str = "",
    bills_cancelled: bool = False,
) -> pb.Provider:
    """Adds a provider, or replaces the one of that name. A change of URL deletes the keys for the old one."""
    request = rpc.SaveProviderRequest(
        scope=scope,
        name=name,
        dialect=dialect,
        url=url,
        limit_name=limit_name or pb.LIMIT_NAME_UNSPECIFIED,
        proxy_for=proxy_for,
        bills_cancelled=bills_cancelled,
    )
    return await gateway.catalog.SaveProvider(request)


@mutation(bool, InWorkspace(OWNER))
async def remove_provider(gateway: Gateway, scope: WorkspaceScope, name: str) -> bool:
    """Removes a provider that the workspace added, and everyone's keys for it."""
    await gateway.catalog.RemoveProvider(rpc.RemoveProviderRequest(scope=scope, name=name))
    return True


@query(list[Key], InWorkspace(VIEWER))
async def keys(gateway: Gateway, scope: WorkspaceScope) -> list[pb.Key]:
    """Your keys, at most one for each provider."""
    return list((await gateway.catalog.ListKeys(rpc.ListKeysRequest(scope=scope))).keys)


@mutation(bool, InWorkspace(DEVELOPER))
async def save_key(gateway: Gateway, scope: WorkspaceScope, provider: str, key: str) -> bool:
    """Stores your key for a provider, in place of any other. For a git host's token, give its URL."""
    if not (url := git_host(provider)):
        found = await gateway.catalog.ListProviders(rpc.ListProvidersRequest(scope=scope, name=provider))
        url = found.providers[0].url
    sealed = gateway.vault.seal(key.strip(), url)
    await gateway.catalog.SaveKey(rpc.SaveKeyRequest(scope=scope, provider=provider, key=sealed))
    return True


@mutation(bool, InWorkspace(DEVELOPER))
async def test_key(context: Context, gateway: Gateway, scope: WorkspaceScope, provider: str) -> bool:
    """Asks a provider or a git host whether your key is valid, at no cost. Anything but yes is an error."""
    if host := git_host(provider):
        await context.check_address(host)
    await gateway.catalog.TestKey(
        rpc.TestKeyRequest(scope=scope, provider=provider), timeout=REMOTE_TIMEOUT_S
    )
    return True


@mutation(bool, InWorkspace(VIEWER))
async def delete_key(gateway: Gateway, scope: WorkspaceScope, provider: str) -> bool:
    """Deletes your key for a provider."""
    await gateway.catalog.DeleteKey(rpc.DeleteKeyRequest(scope=scope, provider=provider))
    return True


@mutation(Rewrapped, ServiceToken())
async def rewrap_keys(gateway: Gateway) -> rpc.RewrapKeysResponse:
    """Moves every key and webhook secret under the current master key, so that the previous one can go."""
    report = await gateway.catalog.RewrapKeys(rpc.RewrapKeysRequest())
    await endpoints.rewrap(gateway.db, gateway.vault, report)
    return report

"""Models, their prices, and a workspace's curation of them."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import invalid
from tallyworks.gateway.access import OWNER, InWorkspace, SignedIn
from tallyworks.gateway.api.failures import Failure
from tallyworks.gateway.api.fields import Count, Money, about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.providers import REMOTE_TIMEOUT_S
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import WorkspaceScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc

PriceSource: Any = enum(pb.PriceSource, "Who gave a price: a person, the provider's list, or genai-prices.")
ModelUse: Any = enum(pb.ModelUse, "What a workspace finds a model good for.")
SyncSkip: Any = enum(pb.SyncSkip, "Why a provider's list was not read.")


@strawberry.type(description="US dollars per million tokens.")
class Rates:
    input_micros: Money = about("For input that the cache has no part in.", name="input")
    output_micros: Money = about("For what the model writes.", name="output")
    cache_read_micros: Money | None = about("Null means the input rate.", name="cacheRead")
    cache_write_micros: Money | None = about("Null means the input rate.", name="cacheWrite")
    cache_write_hour_micros: Money | None = about(
        "Null means the rate of other cache writes.", name="cacheWriteHour"
    )
    reasoning_micros: Money | None = about("Null means the output rate.", name="reasoning")


@strawberry.type(description="Other rates for a whole call, when its input is long or at a time of day.")
class PriceTier:
    above_input_tokens: Count = about("It applies to calls with more input than this.")
    from_minute: int = about("Minutes after midnight UTC.")
    until_minute: int = about("Exclusive. Equal to `fromMinute` for all day.")
    rates: Rates = about("They replace the usual ones for the whole call.")


@strawberry.type(description="What a model costs.")
class Price:
    rates: Rates = about("What a call costs when no tier applies.")
    tiers: list[PriceTier] = about("The last one that applies wins.")


@strawberry.type(description="What a model is declared to do. False only means that it is not declared.")
class Abilities:
    tools: bool = about("It calls tools, which agents need.")
    reads_images: bool = about("It takes images as input.")
    makes_images: bool = about("It gives images as output.")
    reasoning: bool = about("It can think before it answers.")
    embedding: bool = about("It turns text into vectors.")


def _id(root: pb.Model) -> str:
    return f"{root.provider}/{root.name}"


def _available(root: pb.Model) -> bool:
    return not root.unavailable


@strawberry.type(description="A model, as your workspace sees it.")
class Model:
    id = strawberry.field(_id, description="PROVIDER/NAME.")
    provider: str = about("The name of the provider that serves it.")
    name: str = about("What the provider calls it.")
    price: Price | None = about("Null when unknown. A free model's rates are zero.")
    price_source: PriceSource | None = about("Null when nobody has given a price.")
    price_varies: bool = about("It is a router: the price depends on where it routes.")
    context_tokens: int | None = about("Null when unknown.")
    max_output_tokens: int | None = about("Null when unknown.")
    abilities: Abilities = about("What it is declared to do.")
    moving_alias: bool = about("A name that a hub moves. It cannot be switched on.")
    alias_target: str | None = about("The model that a moving alias points to now.")
    available = strawberry.field(_available, description="False once it has left its provider's list.")
    active: bool = about("Whether the workspace has switched it on.")
    switched_by: strawberry.ID | None = about("The account that last switched it on or off.")
    switched_at: Timestamp | None = about("When it was last switched on or off.")
    uses: list[ModelUse] = about("What the workspace finds it good for.")


@strawberry.type(description="One change of a model's price.")
class PriceChange:
    old_price: Price | None = about("Null if there was none.")
    new_price: Price | None = about("Null if there is none now.")
    source: PriceSource = about("Who made the change.")
    changed_at: Timestamp = about("When the change was recorded.")


@strawberry.type(description="What a sync did at one provider. A skipped provider is left as it was.")
class SyncLine:
    provider: str = about("The provider's name.")
    found: int = about("Models in its list.")
    added: int = about("New models, which arrive switched off.")
    returned: int = about("Models that are available again.")
    made_unavailable: int = about("Models that have left its list.")
    skipped: SyncSkip | None = about("Null if its list was read.")
    failure: Failure | None = about("Why it failed.")


@strawberry.input(description="US dollars per million tokens. A cache rate left out is the input rate.")
class RatesInput:
    input: Money = about("For input that no cache has.")
    output: Money = about("For output, reasoning included.")
    cache_read: Money | None = about("For input that is read from a cache.", default=None)
    cache_write: Money | None = about("For input that is written to a cache.", default=None)


@strawberry.input(description="Abilities to declare or to filter on.")
class AbilitiesInput:
    tools: bool | None = about("It calls tools, which agents need.", default=None)
    reads_images: bool | None = about("It takes images as input.", default=None)
    makes_images: bool | None = about("It answers with images.", default=None)
    reasoning: bool | None = about("It can reason before it answers.", default=None)
    embedding: bool | None = about("It turns text into vectors.", default=None)


@strawberry.input(description="Facts that hold in your workspace only. Whatever is left out stays.")
class FactsInput:
    price: RatesInput | None = about("What its calls cost.", default=None)
    context_tokens: int | None = about("The size of its context window.", default=None)
    max_output_tokens: int | None = about("The longest answer that it gives.", default=None)
    abilities: AbilitiesInput | None = about("What it can do.", default=None)


def _typed(model_id: str, facts: FactsInput | None) -> pb.Model:
    provider, slash, name = model_id.partition("/")
    if not slash:
        raise invalid("Name the model with its provider, as PROVIDER/NAME.")
    model = pb.Model(provider=provider, name=name)
    facts = facts or FactsInput()
    if any(limit is not None and limit < 1 for limit in (facts.context_tokens, facts.max_output_tokens)):
        raise invalid("A context window or an output limit is at least 1 token.")
    model.context_tokens = facts.context_tokens or 0
    model.max_output_tokens = facts.max_output_tokens or 0
    if facts.price:
        model.price.rates.CopyFrom(
            pb.Rates(**{f"{rate}_micros": value for rate, value in vars(facts.price).items()})
        )
    if facts.abilities:
        model.abilities.CopyFrom(pb.Abilities(**vars(facts.abilities)))
    return model


@query(Connection[Model], SignedIn())
async def models(
    gateway: Gateway,
    scope: WorkspaceScope,
    page: Paging,
    active_only: bool = False,
    provider: str = "",
    search: str = "",
    abilities: AbilitiesInput | None = None,
    use: ModelUse | None = None,
) -> Connection[Model]:
    """Models, by id. `activeOnly` keeps those that are on and available; `abilities`, those that are true."""
    request = rpc.ListModelsRequest(
        scope=scope,
        page=page,
        active_only=active_only,
        provider=provider,
        search=search,
        abilities=pb.Abilities(**vars(abilities)) if abilities else None,
        use=use or pb.MODEL_USE_UNSPECIFIED,
    )
    found = await gateway.catalog.ListModels(request)
    return connection(found.models, found.next_cursor)


@query(Connection[PriceChange], SignedIn())
async def price_history(
    gateway: Gateway, scope: WorkspaceScope, page: Paging, model: str
) -> Connection[PriceChange]:
    """The changes of a model's price, oldest first: those of the catalog, and your workspace's own."""
    request = rpc.ListPriceChangesRequest(scope=scope, model=model, page=page)
    found = await gateway.catalog.ListPriceChanges(request)
    return connection(found.changes, found.next_cursor)


@mutation(Model, InWorkspace(OWNER))
async def add_model(
    gateway: Gateway, scope: WorkspaceScope, model: str, facts: FactsInput | None = None
) -> pb.Model:
    """Adds PROVIDER/NAME and switches it on. It has tool calling, unless it is an embedding model."""
    return await gateway.catalog.AddModel(rpc.AddModelRequest(scope=scope, model=_typed(model, facts)))


@mutation(Model, InWorkspace(OWNER))
async def update_model(
    gateway: Gateway,
    scope: WorkspaceScope,
    model: str,
    facts: FactsInput | None = None,
    clear_price: bool = False,
    uses: list[ModelUse] | None = None,
) -> pb.Model:
    """Changes a model's facts or replaces its uses. `clearPrice` goes back to the catalog's price."""
    request = rpc.UpdateModelRequest(
        scope=scope,
        model=_typed(model, facts),
        clear_price=clear_price,
        uses=None if uses is None else rpc.Uses(uses=uses),
    )
    return await gateway.catalog.UpdateModel(request)


@mutation(list[Model], InWorkspace(OWNER))
async def switch_models(
    gateway: Gateway, scope: WorkspaceScope, models: list[str], active: bool
) -> list[pb.Model]:
    """Switches up to 1,000 models on or off: all of them, or none."""
    request = rpc.SwitchModelsRequest(scope=scope, ids=models, active=active)
    return list((await gateway.catalog.SwitchModels(request)).models)


@mutation(list[SyncLine], InWorkspace(OWNER))
async def sync_models(gateway: Gateway, scope: WorkspaceScope, provider: str = "") -> list[pb.SyncLine]:
    """Reads the model list of one provider, or of each that the workspace has a key for or uses."""
    request = rpc.SyncModelsRequest(scope=scope, provider=provider)
    return list((await gateway.catalog.SyncModels(request, timeout=REMOTE_TIMEOUT_S)).lines)

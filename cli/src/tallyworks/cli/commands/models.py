"""Models: adding, switching, prices and sync."""

from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import options, output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.commands import bindings
from tallyworks.cli.commands.bindings import ModelId
from tallyworks.cli.commands.providers import save_usual_keys
from tallyworks.cli.options import enum, group
from tallyworks.cli.output import Json

app = typer.Typer()
model = group(app, "model", "Add, switch on and choose models.")
model.add_typer(bindings.app)

RATE_NAMES = ("input", "output", "cacheRead", "cacheWrite")
ABILITIES = {
    "tools": "tools",
    "reads-images": "readsImages",
    "makes-images": "makesImages",
    "reasoning": "reasoning",
    "embedding": "embedding",
}
RATES = "input output cache_read: cacheRead cache_write: cacheWrite"
PRICE = f"""rates {{ {RATES} }} tiers {{
    above_input_tokens: aboveInputTokens from_minute: fromMinute until_minute: untilMinute rates {{ {RATES} }}
}}"""
MODEL = f"""id active available moving_alias: movingAlias uses
    price {{ {PRICE} }} price_source: priceSource price_varies: priceVaries
    context_tokens: contextTokens max_output_tokens: maxOutputTokens
    abilities {{ tools reads_images: readsImages makes_images: makesImages reasoning embedding }}"""

Use = Literal["code", "documentation", "analysis", "image", "conversation"]
Ability = Literal["tools", "reads-images", "makes-images", "reasoning", "embedding"]


def rates(text: str) -> dict[str, str]:
    parts = text.split("/")
    if not 2 <= len(parts) <= len(RATE_NAMES):
        raise typer.BadParameter("Give dollars per million input and output tokens, such as 3/15.")
    return dict(zip(RATE_NAMES, map(options.usd, parts), strict=False))


Price = Annotated[
    Any,
    typer.Option(
        parser=rates, metavar="IN/OUT[/CACHE_READ[/CACHE_WRITE]]", help="Dollars per million tokens."
    ),
]
Context = Annotated[int | None, typer.Option(min=1, metavar="N", help="Its context window, in tokens.")]
MaxOutput = Annotated[int | None, typer.Option(min=1, metavar="N", help="Its output limit, in tokens.")]
ModelIds = Annotated[list[str], typer.Argument(metavar="PROVIDER/NAME")]


def prepare_model(client: Client, wanted: str | None, project_id: str | None = None) -> str:
    """Saves the usual keys in the environment, and returns the PROVIDER/NAME that a run or a chat gets."""
    save_usual_keys(client)
    query = "mutation($wanted: String!, $id: ID) { prepareModel(wanted: $wanted, projectId: $id) }"
    return str(client.ask(query, wanted=wanted or "", id=project_id))


def _flags(abilities: list[Ability] | None, value: bool = True) -> dict[str, bool]:
    return {ABILITIES[ability]: value for ability in abilities or ()}


def _price_text(price: Any) -> str:
    if not price:
        return "unknown"
    given = price["rates"]
    cache = [given["cache_read"] or given["input"], given["cache_write"]]
    shown = [given["input"], given["output"], *(cache if given["cache_read"] or given["cache_write"] else ())]
    return "/".join(filter(None, shown)) + (" (tiered)" if price["tiers"] else "")


def _table(found: list[Any]) -> str:
    def row(each: Any) -> list[object]:
        state = ["on" if each["active"] else "off"]
        state += ["unavailable"] * (not each["available"]) + ["moving alias"] * each["moving_alias"]
        return [
            each["id"],
            ", ".join(state),
            "varies" if each["price_varies"] else _price_text(each["price"]),
            each["context_tokens"],
            " ".join(name.replace("_", "-") for name, declared in each["abilities"].items() if declared),
            " ".join(each["uses"]).lower(),
        ]

    return output.table(
        ["Model", "State", "$ per million tokens", "Context", "Abilities", "Uses"], map(row, found)
    )


def _warn_of_no_price(found: list[Any]) -> None:
    for each in found:
        if each["active"] and not each["price"]:
            output.note(
                f"{each['id']} has no price, so a blocking budget refuses it. Set one with "
                f"`tallyworks model set {each['id']} --price IN/OUT` (0/0 if it is free)."
            )


@model.command("add")
def add(
    name: ModelId,
    price: Price = None,
    context: Context = None,
    max_output: MaxOutput = None,
    embedding: Annotated[bool, typer.Option("--embedding", help="It is an embedding model.")] = False,
    as_json: Json = False,
) -> None:
    """Add a model with tool calling, and switch it on."""
    facts = {"price": price, "contextTokens": context, "maxOutputTokens": max_output}
    if embedding:
        facts["abilities"] = {"embedding": True, "tools": False}
    query = f"""mutation($name: String!, $facts: FactsInput) {{
        addModel(model: $name, facts: $facts) {{ {MODEL} }}
    }}"""
    added = connect().ask(query, name=name, facts=facts)
    output.result(as_json, added, _table([added]))
    _warn_of_no_price([added])


@model.command("set")
def update(
    name: ModelId,
    price: Price = None,
    clear_price: Annotated[
        bool, typer.Option("--clear-price", help="Go back to the catalog's price.")
    ] = False,
    context: Context = None,
    max_output: MaxOutput = None,
    declare: Annotated[list[Ability] | None, typer.Option(help="Declare an ability.")] = None,
    undeclare: Annotated[list[Ability] | None, typer.Option(help="Withdraw an ability.")] = None,
    as_json: Json = False,
) -> None:
    """Change a model's price, limits or abilities for this workspace."""
    abilities = _flags(declare) | _flags(undeclare, False)
    facts = {"price": price, "contextTokens": context, "maxOutputTokens": max_output, "abilities": abilities}
    _update(as_json, name=name, facts=facts, clear=clear_price)


@model.command("tag")
def tag(
    name: ModelId, uses: Annotated[list[Use] | None, typer.Argument()] = None, as_json: Json = False
) -> None:
    """Replace the uses that a model is tagged with."""
    _update(as_json, name=name, uses=[use.upper() for use in uses or ()])


def _update(as_json: bool, **variables: object) -> None:
    query = f"""mutation($name: String!, $facts: FactsInput, $clear: Boolean! = false, $uses: [ModelUse!]) {{
        updateModel(model: $name, facts: $facts, clearPrice: $clear, uses: $uses) {{ {MODEL} }}
    }}"""
    updated = connect().ask(query, **variables)
    output.result(as_json, updated, _table([updated]))


@model.command("list")
def list_models(
    search: Annotated[str, typer.Argument(help="A part of the name.")] = "",
    every: Annotated[bool, typer.Option("--all", help="Also those that are off or unavailable.")] = False,
    provider: Annotated[str, typer.Option(help="Only this provider's.")] = "",
    ability: Annotated[list[Ability] | None, typer.Option(help="Only those that declare it.")] = None,
    use: Annotated[Use | None, typer.Option(help="Only those tagged with it.")] = None,
    as_json: Json = False,
) -> None:
    """List the models that are on."""
    query = f"""query(
        $on: Boolean!, $provider: String!, $search: String!, $has: AbilitiesInput, $use: ModelUse,
        $after: String
    ) {{
        models(
            activeOnly: $on, provider: $provider, search: $search, abilities: $has, use: $use,
            first: 200, after: $after
        ) {{ nodes {{ {MODEL} }} pageInfo {{ endCursor }} }}
    }}"""
    filters = {"provider": provider, "search": search, "has": _flags(ability), "use": enum(use)}
    found = list(connect().nodes(query, on=not every, **filters))
    hint = (
        "`tallyworks model sync` reads the providers' lists." if every else "--all shows those that are off."
    )
    output.result(as_json, {"models": found}, _table(found) if found else f"No such models. {hint}")


def _switch(names: list[str], as_json: bool, *, active: bool) -> None:
    query = f"""mutation($names: [String!]!, $on: Boolean!) {{
        switchModels(models: $names, active: $on) {{ {MODEL} }}
    }}"""
    switched = connect().ask(query, names=names, on=active)
    output.result(as_json, {"models": switched}, _table(switched))
    _warn_of_no_price(switched)


@model.command("on")
def switch_on(names: ModelIds, as_json: Json = False) -> None:
    """Switch models on."""
    _switch(names, as_json, active=True)


@model.command("off")
def switch_off(names: ModelIds, as_json: Json = False) -> None:
    """Switch models off. A binding that names one stays, and is passed over meanwhile."""
    _switch(names, as_json, active=False)


@model.command("prices")
def price_history(name: ModelId, as_json: Json = False) -> None:
    """Show how a model's price has changed."""
    query = f"""query($name: String!, $after: String) {{
        priceHistory(model: $name, first: 200, after: $after) {{
            nodes {{ changed_at: changedAt source old: oldPrice {{ {PRICE} }} new: newPrice {{ {PRICE} }} }}
            pageInfo {{ endCursor }}
        }}
    }}"""
    found = list(connect().nodes(query, name=name))
    rows = (
        [
            output.minute(each["changed_at"]),
            _price_text(each["old"]),
            _price_text(each["new"]),
            each["source"].lower(),
        ]
        for each in found
    )
    output.listing(as_json, "changes", found, ["When (UTC)", "From", "To", "Source"], rows)


@model.command("sync")
def sync(provider: Annotated[str, typer.Argument(help="Only this one.")] = "", as_json: Json = False) -> None:
    """Read the model lists of the providers that you use or have a key for."""
    query = """mutation($provider: String!) { syncModels(provider: $provider) {
        provider found added returned made_unavailable: madeUnavailable skipped failure { origin code reason }
    } }"""
    lines = connect().ask(query, provider=provider)

    def outcome(line: Any) -> str:
        if failure := line["failure"]:
            return f"failed ({failure['origin'].lower()}): {failure['reason']}"
        if line["skipped"]:
            return f"skipped: {output.words(line['skipped'])}"
        return "{found} found, {added} new, {returned} returned, {made_unavailable} made unavailable".format(
            **line
        )

    text = output.table(["Provider", "Result"], ([line["provider"], outcome(line)] for line in lines))
    output.result(as_json, {"providers": lines}, text)
    if any(line["failure"] or (provider and line["skipped"]) for line in lines):
        raise typer.Exit(output.FELL_SHORT)

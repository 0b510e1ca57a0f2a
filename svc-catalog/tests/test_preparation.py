from support.catalog import code, entry, price, refusal
from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.v1 import catalog_pb2 as pb


def default_of(name):
    return f"{name}/{BUILT_INS[name].provider.default_model}"


async def prepare(workspace, wanted="", may_switch=True):
    return (await workspace.PrepareModel(wanted=wanted, may_switch=may_switch)).model


async def test_with_nothing_usable_the_remedy_is_named(workspace):
    assert "ANTHROPIC_API_KEY" in (await refusal(prepare(workspace)))[1]
    await workspace.key("bitdeer", "secret")
    assert "model add bitdeer/NAME" in (await refusal(prepare(workspace)))[1]
    found, message = await refusal(prepare(workspace, default_of("openai")))
    assert (found, "OPENAI_API_KEY" in message) == ("no_key", True)
    assert not await workspace.models(active_only=True)


async def test_each_kind_of_choice_outranks_the_one_before(workspace):
    await workspace.key("groq", "secret")
    assert await prepare(workspace) == default_of("groq")
    await workspace.key("anthropic", "secret")
    assert await prepare(workspace) == default_of("anthropic")
    assert (await workspace.resolve(default_of("anthropic"), needs_tools=True)).model.HasField("price")

    await workspace.provider()
    await workspace.add("own/first")
    await workspace.add("own/vectors", abilities=pb.Abilities(embedding=True))
    assert await prepare(workspace) == "own/first"
    await workspace.add("own/second")
    assert "own/first, own/second" in (await refusal(prepare(workspace)))[1]

    await workspace.BindModel(level=pb.BINDING_LEVEL_WORKSPACE, model="own/second")
    assert await prepare(workspace) == "own/second"
    project = workspace.at(project_id="project")
    await project.BindModel(level=pb.BINDING_LEVEL_AGENT, subject="*", model="own/first")
    assert await prepare(project) == "own/first"
    assert await prepare(project, "own/second") == "own/second"


async def test_a_wanted_model_is_switched_on_only_if_known_and_only_for_an_owner(workspace):
    await workspace.key("anthropic", "secret")
    wanted = "anthropic/claude-haiku-5-5"
    await workspace.models()
    assert await code(prepare(workspace, wanted, may_switch=False)) == "model_not_active"
    assert await prepare(workspace, wanted) == wanted
    for unknown in ("anthropic/no-such-model", "nobody/model", "claude-haiku-5-5", "anthropic/"):
        assert await code(prepare(workspace, unknown)) == "unknown_model"
    assert await prepare(workspace) == default_of("anthropic")


async def test_a_default_whose_price_only_its_provider_knows_is_read_once(workspace, lists, monkeypatch):
    lists.stand_in_for("vultr", monkeypatch)
    await workspace.key("vultr", "secret")
    lists.answer = 503
    found, message = await refusal(prepare(workspace))
    assert (found, "status 503" in message) == ("no_price", True)

    lists.offer(entry(BUILT_INS["vultr"].provider.default_model))
    assert await prepare(workspace) == await prepare(workspace) == default_of("vultr")
    assert (await workspace.resolve(default_of("vultr"))).model.price == price(1, 2)
    assert [request.path_qs for request in lists.requests] == ["/vultr/models?format=openrouter"] * 2


async def test_a_default_that_was_switched_off_stays_off(workspace):
    await workspace.key("groq", "secret")
    await workspace.SwitchModels(ids=[await prepare(workspace)], active=False)
    assert await code(prepare(workspace)) == "no_model"

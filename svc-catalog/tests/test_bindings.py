import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.catalog import code, entry, refusal
from tallyworks.catalog import cascade
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1.common_pb2 import Scope

SESSION, AGENT, AREA, PROJECT, WORKSPACE, EMBEDDING = pb.BindingLevel.values()[1:]
CALL = Scope(project_id="p", session_id="s", area="qa")
MEMBER = pb.ModelChoice(agent="qa-tests", lead="qa-lead")
ORDER = [
    (SESSION, "s"),
    (AGENT, "qa-tests"),
    (AREA, "qa"),
    (PROJECT, ""),
    (AGENT, "qa-lead"),
    (AGENT, "ideation"),
    (WORKSPACE, ""),
]
MODELS = {
    "tools": pb.Model(active=True, abilities=pb.Abilities(tools=True)),
    "plain": pb.Model(active=True),
    "gone": pb.Model(active=True, abilities=pb.Abilities(tools=True), unavailable=True),
    "off": pb.Model(abilities=pb.Abilities(tools=True)),
}


@given(st.lists(st.sampled_from(["", *MODELS]), min_size=7, max_size=7), st.booleans())
def test_the_first_usable_level_is_in_effect_and_every_other_says_why_not(names, needs_tools):
    bound = [
        pb.Binding(level=level, subject=subject, model=name)
        for (level, subject), name in zip(ORDER, names, strict=True)
        if name
    ]
    links = cascade.judge(cascade.levels(CALL, MEMBER), bound, MODELS, needs_tools=needs_tools)
    usable = [name == "tools" or (name == "plain" and not needs_tools) for name in names]
    assert [(link.binding.level, link.binding.subject) for link in links] == ORDER
    assert [link.inherited_from for link in links if link.inherited_from] == ["qa-lead", "ideation"]
    for index, link in enumerate(links):
        if usable[index]:
            assert link.state == (pb.LINK_STATE_OUTRANKED if any(usable[:index]) else pb.LINK_STATE_IN_EFFECT)
        else:
            assert link.state == (pb.LINK_STATE_SKIPPED if names[index] else pb.LINK_STATE_EMPTY)
        assert link.HasField("reason") == (link.state == pb.LINK_STATE_SKIPPED)


def test_a_persons_chat_inherits_from_no_agent():
    links = cascade.levels(Scope(project_id="p", session_id="s"), pb.ModelChoice())
    assert [link.binding.level for link in links] == [SESSION, PROJECT, WORKSPACE]


@pytest.fixture
async def project(workspace, lists):
    lists.offer(entry("a"), entry("b"), entry("off"), entry("chat", tools=False))
    await workspace.provider("hub", lists.url, proxy_for="openrouter")
    await workspace.sync("hub")
    await workspace.SwitchModels(ids=["hub/a", "hub/b", "hub/chat"], active=True)
    await workspace.provider()
    await workspace.add("own/model")
    await workspace.add("own/vectors", abilities=pb.Abilities(embedding=True))
    return workspace.at(project_id="project")


async def test_each_refusal_of_a_binding_has_its_own_code(project, lists):
    lists.offer(entry("a"), entry("off"), entry("chat", tools=False))
    await project.sync("hub")
    for model, expected in {
        "hub/absent": "unknown_model",
        "hub/off": "model_not_active",
        "hub/b": "model_unavailable",
        "hub/chat": "no_tool_calling",
        "own/vectors": "embedding_model",
    }.items():
        assert await code(project.BindModel(level=AGENT, subject="secops", model=model)) == expected
    assert await code(project.BindModel(level=AREA, subject="sales", model="hub/a")) == "invalid"
    assert (await project.BindModel(level=PROJECT, model="hub/chat")).model == "hub/chat"


async def test_a_model_that_vanishes_yields_to_the_next_level_until_it_returns(project, lists):
    await project.BindModel(level=PROJECT, model="hub/b")
    lists.offer(entry("a"))
    await project.sync("hub")
    found, message = await refusal(project.resolve())
    assert (found, "hub/b is no longer" in message, "model use" in message) == ("no_model", True, True)
    await project.BindModel(level=WORKSPACE, model="hub/a")
    assert (await project.resolve()).model.name == "a"
    lists.offer(entry("a"), entry("b"))
    await project.sync("hub")
    assert (await project.resolve()).model.name == "b"
    assert (await project.at(project_id="another").resolve()).model.name == "a"


async def test_a_model_that_is_switched_off_yields_to_the_next_level_and_keeps_its_binding(project):
    await project.BindModel(level=PROJECT, model="hub/b")
    await project.SwitchModels(ids=["hub/b"], active=False)
    assert "model on hub/b" in (await refusal(project.resolve()))[1]
    await project.BindModel(level=WORKSPACE, model="hub/a")
    assert (await project.resolve()).model.name == "a"
    await project.SwitchModels(ids=["hub/b"], active=True)
    assert (await project.resolve()).model.name == "b"


async def test_a_named_model_wins_unless_it_is_only_a_fallback(project):
    await project.BindModel(level=AGENT, subject="secops", model="hub/a")
    assert (await project.resolve("hub/b", agent="secops")).model.name == "b"
    assert (await project.resolve("hub/b", agent="secops", fallback=True)).model.name == "a"
    assert (await project.resolve("hub/b", agent="architect", fallback=True)).model.name == "b"


async def test_binding_all_agents_replaces_each_ones_and_clearing_copies_nothing(project):
    await project.BindModel(level=AGENT, subject="secops", model="hub/a")
    await project.BindModel(level=AGENT, subject="*", model="hub/b")
    await project.BindModel(level=AGENT, subject="architect", model="hub/a")
    used = [(await project.resolve(agent=name)).model.name for name in ("secops", "dev-new", "architect")]
    assert used == ["b", "b", "a"]
    assert (await project.UnbindModel(level=AGENT, subject="*")).was_set
    assert not (await project.UnbindModel(level=AGENT, subject="architect")).was_set
    assert not (await project.ListBindings()).bindings


async def test_a_routing_preference_travels_with_its_binding(project):
    async def bind(model, **routing):
        await project.BindModel(level=PROJECT, model=model, **routing)
        return (await project.resolve()).routing

    await project.BindModel(level=WORKSPACE, model="hub/a", routing=pb.ROUTING_LATENCY)
    assert not await bind("hub/a")
    assert await bind("hub/a", routing=pb.ROUTING_PRICE) == await bind("hub/b") == pb.ROUTING_PRICE
    assert await code(bind("own/model", routing=pb.ROUTING_PRICE)) == "not_supported"
    assert not await bind("own/model")
    assert not await bind("hub/a")
    await bind("hub/a", routing=pb.ROUTING_PRICE)
    assert not await bind("hub/a", routing=pb.ROUTING_UNSPECIFIED)


async def test_the_embedding_model_needs_a_provider_that_embeds_and_then_a_declaration(project):
    assert await code(project.resolve(embedding=True)) == "no_model"
    assert "at hub" in (await refusal(project.BindModel(level=EMBEDDING, model="hub/a")))[1]
    assert "does not declare" in (await refusal(project.BindModel(level=EMBEDDING, model="own/model")))[1]
    assert await code(project.resolve("own/vectors")) == "embedding_model"

    local = "local/sentence-transformers/all-MiniLM-L6-v2"
    await project.SwitchModels(ids=[local], active=True)
    await project.BindModel(level=EMBEDDING, model=local)
    resolution = await project.resolve(embedding=True)
    assert resolution.provider.dialect == pb.DIALECT_LOCAL
    assert resolution.model.price == pb.Price(rates=pb.Rates())
    await project.SwitchModels(ids=[local], active=False)
    assert await code(project.resolve(embedding=True)) == "model_not_active"

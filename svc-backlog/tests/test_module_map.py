import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tallyworks.backlog import checks, diagrams, module_map
from tallyworks.core.errors import Refusal
from tallyworks.v1.architecture_pb2 import Module, Offer, Party, System

SIZED = {"cpus": 4, "memory_mib": 8192, "processes": 2048}


def module(name="web", **fields):
    return Module(name=name, **{"purpose": "Serves pages"} | fields)


def imaged(image, reason="It has Python"):
    return [module(image=image, image_reason=reason)]


@pytest.mark.parametrize(
    "modules",
    [
        [module(uses=["click-stats"], **SIZED), module("click-stats", **SIZED), module("s3")],
        imaged("python:3.13-slim"),
        imaged("registry.example:5000/team/app:1"),
        imaged(f"python:latest@sha256:{'a' * 64}"),
    ],
)
def test_a_good_map_passes_as_it_is(modules):
    before = str(modules)
    module_map.check_map(modules)
    assert str(modules) == before


@pytest.mark.parametrize(
    ("modules", "says"),
    [
        ([], "1 to 30"),
        ([module("Web App")], "lower-case"),
        ([module("../up")], "lower-case"),
        ([module("web\n")], "lower-case"),
        ([module("lead")], "dev-lead"),
        ([module(), module()], "Two modules"),
        ([module(purpose=" ")], "purpose of web is empty"),
        ([module(uses=["redis"]), module("store")], "Its modules are web, store"),
        ([module(uses=["web"])], "web → web"),
        ([module("a", uses=["b"]), module("b", uses=["c"]), module("c", uses=["a"])], "a → b → c → a"),
        ([module(cpus=2)], "or none"),
        ([module(**SIZED | {"cpus": 9})], "8 CPUs"),
        ([module(**SIZED), module("store", **SIZED | {"memory_mib": 8193})], "web 8,192, store 8,193"),
        (imaged("python"), "not pinned"),
        (imaged("python:latest"), "not pinned"),
        (imaged("registry.example:5000/app"), "not pinned"),
        (imaged("python:3.13", "Small"), "at least 10"),
    ],
)
def test_a_bad_map_is_refused_with_what_is_valid(modules, says):
    with pytest.raises(Refusal, match=says):
        module_map.check_map(modules)


def offer(signature="f()", kind="OFFER_KIND_FUNCTION"):
    return Offer(kind=kind, signature=signature)


@pytest.mark.parametrize(
    ("offers", "says"),
    [
        ([], "1 to 40"),
        ([offer()] * 41, "you gave 41"),
        ([offer("x" * 300), offer("x" * 301)], "offer 2 has 301 characters"),
        ([offer(kind=0)], "a function, a route, a command, an event or data"),
    ],
)
def test_a_bad_contract_is_refused_with_what_is_valid(offers, says):
    with pytest.raises(Refusal, match=says):
        module_map.check_offers(offers)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Log in", "LOGIN", True),
        ("Café größe", "cafe GROSSE", True),
        ("C++", "C#", False),
        ("कल", "काल", False),
    ],
)
def test_titles_are_the_same_but_for_case_accents_and_spacing(one, other, same):
    assert (checks.folded(one) == checks.folded(other)) == same


def drawn(text):
    system = System(name=text, description=text, actors=[Party(name=text, description=text)])
    modules = [module(purpose=text, stack=text, uses=["store"]), module("store")]
    return diagrams.context(system) + diagrams.container(system, modules)


def test_the_container_diagram_follows_the_map():
    assert re.findall(r"Rel\((\w+, \w+)", drawn("x")) == [
        "actor0, product",
        "actor0, module0",
        "module0, module1",
    ]


@given(st.text(min_size=1))
@example('a")\nPerson(x, "<img src=x>')
@example("%%{init: {}}%% direction TB #35;")
def test_a_name_stays_text_in_a_diagram(text):
    diagram, quoted = drawn(text), re.compile(r'"((?:[\w ,.-]|#\d+;)*)"')
    assert quoted.sub("", diagram) == quoted.sub("", drawn("plain"))
    assert not re.search(r"direction\s", diagram)
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), quoted.search(diagram)[1]) == text

"""What the schema promises to those who read it."""

import graphql

from support.crawl import api

SELF_EVIDENT = {"id", "nodes", "pageInfo"}


def own_types():
    return [kind for name, kind in api().type_map.items() if not name.startswith("__")]


def test_every_type_is_described():
    roots = (api().query_type, api().mutation_type, api().subscription_type)
    assert [kind.name for kind in own_types() if not kind.description and kind not in roots] == []


def test_every_field_is_described():
    bare = [
        f"{kind.name}.{name}"
        for kind in own_types()
        if graphql.is_object_type(kind) or graphql.is_input_object_type(kind)
        for name, field in kind.fields.items()
        # A field with declared access says what it needs, even when it has no words of its own.
        if name not in SELF_EVIDENT and (field.description or "None").partition("\n")[0] == "None"
    ]
    assert bare == []


def test_a_list_that_is_not_a_connection_states_its_bound():
    unbounded = [
        name
        for name, field in api().query_type.fields.items()
        if graphql.is_list_type(graphql.get_nullable_type(field.type))
        and "at most" not in " ".join(field.description.lower().split())
    ]
    assert unbounded == []


def test_every_connection_is_paged_in_the_same_way():
    for name, field in api().query_type.fields.items():
        holds = set(getattr(graphql.get_named_type(field.type), "fields", ()))
        parts = {"nodes", "pageInfo"} & holds | {"first", "after"} & set(field.args)
        assert len(parts) in (0, 4), name


def test_an_enum_s_values_are_described_by_the_contract_s_comments():
    assert "whole bill" in api().type_map["MemberRole"].values["OWNER"].description
    assert api().type_map["ErrorCode"].values["BUDGET"].description == "A budget cannot cover it."

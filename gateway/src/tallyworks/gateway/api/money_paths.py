"""Stops the gateway from starting if an amount of money can be reached without a rule on who sees it."""

import graphql

from tallyworks.gateway.api.guard import Guard
from tallyworks.gateway.spend.visibility import PRICES, SHOW_MONEY


def _is_cleared(field: graphql.GraphQLField) -> bool:
    guards = (
        each for each in field.extensions["strawberry-definition"].extensions if isinstance(each, Guard)
    )
    return any(guard.access is rule for guard in guards for rule in SHOW_MONEY)


def check_money(schema: graphql.GraphQLSchema) -> None:
    roots = (schema.query_type, schema.mutation_type, schema.subscription_type)
    waiting = [(root, root.name) for root in roots if root]
    seen = set(PRICES)
    while waiting:
        holder, path = waiting.pop()
        for name, field in holder.fields.items():
            kind = graphql.get_named_type(field.type)
            if _is_cleared(field) or kind.name in seen:
                continue
            if kind.name == "Money":
                raise TypeError(f"{path}.{name} shows money without a rule from spend.visibility")
            seen.add(kind.name)
            if isinstance(kind, graphql.GraphQLObjectType):
                waiting.append((kind, f"{path}.{name}"))
            elif isinstance(kind, graphql.GraphQLUnionType | graphql.GraphQLInterfaceType):
                waiting += [(each, f"{path}.{name}") for each in schema.get_possible_types(kind)]

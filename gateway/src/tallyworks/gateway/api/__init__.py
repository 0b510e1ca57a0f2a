"""The GraphQL schema, one module a feature.

A Strawberry type is the list of what the public may see. Its instances are the services' protobuf messages.
A function becomes a field of the schema through `query`, `mutation` or `subscription`: see `resolvers`.
"""

"""The planning agents' tools."""

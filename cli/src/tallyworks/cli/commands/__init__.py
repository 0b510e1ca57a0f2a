"""The commands, one module a feature."""

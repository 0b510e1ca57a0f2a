"""The `tallyworks` command and the local launcher."""

"""Sessions and their log, the agent loop, tools, gates and git."""

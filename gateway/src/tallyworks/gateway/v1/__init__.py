"""OpenAI's API, so that any outside tool can work under a project's budget."""

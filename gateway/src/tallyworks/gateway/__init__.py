"""The public face: accounts, access, GraphQL and the OpenAI-compatible endpoint."""

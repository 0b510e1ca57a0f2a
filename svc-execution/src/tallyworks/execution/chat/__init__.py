"""Chats: a person and the planning agents, from an idea to a plan."""

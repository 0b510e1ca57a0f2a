"""The one loop that every agent runs."""

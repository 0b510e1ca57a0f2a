"""Projects, tickets and gate states."""

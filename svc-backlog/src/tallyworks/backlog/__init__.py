"""Projects, tasks and gate states."""

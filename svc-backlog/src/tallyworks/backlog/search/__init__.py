"""Search by words and by meaning, in PostgreSQL."""

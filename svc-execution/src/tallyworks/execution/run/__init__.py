"""A run: tickets, a budget, and the job that starts them in turn."""

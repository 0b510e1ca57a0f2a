"""The agents that learn from the logs. They cost nothing while nothing new has happened."""

"""Git. Here it runs only in the platform's bare mirrors, never in a folder that an agent can write."""

"""What the platform itself finds out about a commit."""

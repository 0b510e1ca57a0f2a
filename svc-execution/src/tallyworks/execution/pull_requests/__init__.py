"""Pull requests. The product keeps each one, and on GitHub or GitLab it has a twin."""

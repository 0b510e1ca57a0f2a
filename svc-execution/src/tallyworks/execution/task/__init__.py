"""One task, from its working copy through the gates."""

"""One ticket, from its working copy through the gates."""

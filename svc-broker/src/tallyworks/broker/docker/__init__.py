"""Sandboxes as containers, through the API that Docker and Podman share."""

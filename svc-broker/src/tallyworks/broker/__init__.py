"""Sandboxes and their back ends."""

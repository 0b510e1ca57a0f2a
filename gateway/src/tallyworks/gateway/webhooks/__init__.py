"""Signed requests that tell other systems what has happened in a project."""

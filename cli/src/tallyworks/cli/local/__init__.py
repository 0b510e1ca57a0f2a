"""The local launcher: runs the whole platform on this machine."""

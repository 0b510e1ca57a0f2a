"""Money as people read it: who may see what, the names beside it, and its exports."""

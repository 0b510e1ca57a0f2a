"""The back end that needs no daemon: Linux namespaces around the machine's own toolchains."""

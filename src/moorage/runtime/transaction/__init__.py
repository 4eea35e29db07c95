"""One command, from its sandbox to its commit."""

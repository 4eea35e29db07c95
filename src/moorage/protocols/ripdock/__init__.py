"""RipDock v1."""

"""The suites for RipDock v1: one judges a Runtime, one an App."""

"""Judging a running server, on the wire."""

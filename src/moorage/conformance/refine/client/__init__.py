"""Judging a client, through an adapter."""

"""Judging a Runtime."""

"""Judging an App."""

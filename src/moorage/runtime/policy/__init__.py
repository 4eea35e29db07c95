"""Deciding what needs a person's approval."""

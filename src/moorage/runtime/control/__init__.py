"""Carrying out what a person asks for: starting, deciding, cancelling and undoing turns."""

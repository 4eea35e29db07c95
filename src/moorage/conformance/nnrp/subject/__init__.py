"""Moorage as an implementation that any NNRP runner can judge."""

"""One scanner for each source syntax."""

"""A toy protocol for testing the conformance engine: one JSON object a line, each way."""

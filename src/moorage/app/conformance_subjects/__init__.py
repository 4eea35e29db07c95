"""Moorage's own parts, put together for the conformance suites to test."""

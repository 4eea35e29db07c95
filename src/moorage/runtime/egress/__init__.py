"""A sandbox's only way out: the proxy, the helper programs and the connectors."""

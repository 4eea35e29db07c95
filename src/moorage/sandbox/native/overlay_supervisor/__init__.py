"""The process that holds the namespaces, and is process 1 inside them.

Everything is imported before the host's files go out of sight.
"""

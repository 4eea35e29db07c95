"""The small process that holds the namespaces, and is process 1 inside them.

It starts for every cold command, so it is run as a top-level package of its own: it imports
nothing from Moorage, and only the cheapest parts of the standard library. Everything is imported
before the host's files go out of sight.
"""

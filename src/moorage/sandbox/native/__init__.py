"""The small processes that confine commands: the supervisors of the two sandboxes.

One starts for every cold command, so this is run as a top-level package of its own: it imports
nothing from Moorage, and only the cheapest parts of the standard library.
"""

"""The Refine runner as one file: Moorage's own modules, behind a loader that holds their source.

Whatever `main` imports at the top of a module is included. Those modules may use only the standard
library of Python 3.9, and what `loader` adds to it.
"""

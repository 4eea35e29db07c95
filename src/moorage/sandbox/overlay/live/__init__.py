"""A wrapped program's view, which is kept in step with the roots while the program runs.

An overlay's upper layer cannot be emptied while it is in use, so it keeps every path that the
program has changed, and hides the root's version of each. The `ledger` says what both sides had at
such a path when they last agreed. `outgoing` finds what the program has changed since, and
`incoming` copies in what others have.
"""

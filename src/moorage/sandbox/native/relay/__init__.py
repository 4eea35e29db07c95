"""Carrying bytes between the user's streams and a wrapped program's.

It is a process of its own, so that a checkpoint never delays a keystroke, and so that the user's
terminal is restored even if Moorage is killed. The program never holds one of the user's own
descriptors, and so cannot type into their terminal, or reopen a file that they redirected.
"""

"""Changing a folder that other programs may be using: whole or not at all, and losing nothing.

`survey` checks the steps, and `layout` decides what is moved and what is replaced. `planner` stages
the new files and lists the operations in a `plan`, which is saved. `swap` carries the plan out,
verifies it or takes it back, and `sweep` clears up. `application` does those in order, and `files`
ties them to the log.
"""

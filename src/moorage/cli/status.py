"""Exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    WAITING = 75
    TIMED_OUT = 124
    EXEC_FAILED = 125
    NO_PROGRAM = 127
    CANCELLED = 130

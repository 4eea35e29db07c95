"""How a command starts and ends, which is the same under both supervisors."""

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow.

RESETTABLE_SIGNALS = [n for n in range(1, 32) if n not in (_signal.SIGKILL, _signal.SIGSTOP)]

# Time for the likes of `> >(tee log)`, which end by themselves just after the shell.
GRACE = 0.1
GRACE_WHEN_ASKED = 3.0

Ending = tuple[str, int, str, list[bytes]]
"""The status, the exit code, the limit that was passed if any, and the names of strays."""


def ending(code: int | None, excess: str, strays: list[bytes]) -> Ending:
    """`code` is the shell's own: negative for a signal, and `None` if it had to be ended."""
    if excess or code is None:
        return "killed" if excess else "timed_out", 128 + _signal.SIGKILL, excess, []
    return ("killed", 128 - code, "", strays) if code < 0 else ("exited", code, "", strays)

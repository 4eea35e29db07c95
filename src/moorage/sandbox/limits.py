"""Holding a command to its limits, and telling the model when one was reached."""

import signal
from collections.abc import Iterator, Mapping

from moorage.core.errors import StateError, UsageError
from moorage.core.file_clock import dividing_time
from moorage.core.sandbox import ChangeLimitError, ExecRequest, SandboxSpec
from moorage.core.settings import Limits
from moorage.core.text import byte_size, listed


def check_runnable(request: ExecRequest, *, is_used: bool) -> None:
    if is_used:
        raise StateError("This sandbox has been used.", "Acquire one for each command.")
    if b"\0" in request.script:
        raise UsageError("The command holds a NUL byte.", "Write it as $'\\0' or with printf.")


def start_times(request: ExecRequest, spec: SandboxSpec) -> Mapping[str, int]:
    """When the command begins, for each root by the clock of its files."""
    return request.since_ns or {r.name: dividing_time(r.path, spec.scratch) for r in spec.roots}


def token_of(variables: Mapping[str, str | None]) -> bytes:
    """With which the command's connections are handed to the gateway. It may have none."""
    return (variables.get("MOORAGE_GATEWAY") or "").partition(":")[2].encode()


def within_limits(collecting: Iterator[int], limits: Limits) -> Iterator[int]:
    """Pass on a collection's sizes, one for each path, and stop it before it reads too much."""
    total = 0
    for count, size in enumerate(collecting, start=1):
        total += size
        if count > limits.changed_files:
            raise _too_much(f"{limits.changed_files:,} paths", "changed_files")
        if total > limits.changed_bytes:
            raise _too_much(byte_size(limits.changed_bytes), "changed_bytes")
        yield size


def ending_notes(code: int, excess: str, strays: list[bytes], limits: Limits) -> list[str]:
    """`excess` names what the command was ended for using too much of, if it was."""
    notes = []
    if excess == "memory":
        notes.append(f"It used over {byte_size(limits.memory_bytes)} (limits.memory_bytes).")
    elif excess == "processes":
        notes.append(f"It had over {limits.processes:,} processes at once (limits.processes).")
    elif code == 128 + signal.SIGXFSZ:
        notes.append(f"A file grew past {byte_size(limits.changed_bytes)} (limits.changed_bytes).")
    if strays:
        names = listed(sorted({name.decode(errors="replace") for name in strays}))
        notes.append(
            f"Background processes do not outlive their command, so these were ended: {names}. "
            "To keep one running, start it as a background job."
        )
    return notes


def _too_much(amount: str, setting: str) -> ChangeLimitError:
    return ChangeLimitError(
        f"The command changed more than {amount} (limits.{setting}).",
        "Do the work in smaller parts, or in /tmp.",
    )

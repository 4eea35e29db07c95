"""The server's policy, which the protocol leaves to it."""

from pathlib import Path

from msgspec import Struct


class Settings(Struct, frozen=True):
    reports: Path | None = None  # Report is offered only if this is set.
    max_clients: int = 64
    max_retained_runs: int = 16
    retention_seconds: float = 300.0
    hello_seconds: float = 5.0
    # A lone change is checked at once. In a burst, the check waits for a pause of this length.
    debounce_seconds: float = 0.25
    max_suggestions: int = 5000

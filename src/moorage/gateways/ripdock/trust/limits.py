"""The lifetimes and rates that RipDock leaves to a Runtime."""

from typing import Annotated

from msgspec import Meta, Struct

_DAY = 86_400
_Seconds = Annotated[float, Meta(gt=0, le=3650 * _DAY)]
_PerMinute = Annotated[int, Meta(gt=0, le=10**9)]
_MOST_KEYS = 10_000


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """Lifetimes are in seconds, and rates are for a minute."""

    code: _Seconds = 600
    pending: _Seconds = 900
    rejection: _Seconds = 600
    idle: _Seconds = 30 * _DAY
    session: _Seconds = 180 * _DAY
    transfer: _Seconds = 900
    frames: _PerMinute = 1200
    """For each Device."""
    requests: _PerMinute = 1200
    """To each pairing route, for each address."""
    guesses: _PerMinute = 20
    """Wrong pairing codes, from everyone together."""


class Throttle:
    """Token buckets that hold one minute's worth."""

    def __init__(self) -> None:
        self._spent: dict[str, tuple[float, float]] = {}

    def allows(self, key: str, per_minute: int, now: float, *, cost: int = 1) -> bool:
        spent, then = self._spent.pop(key, (0.0, now))
        spent = max(0.0, min(spent, per_minute) - max(0.0, now - then) * per_minute / 60)
        is_allowed = spent + 1 <= per_minute
        self._spent[key] = (spent + cost * is_allowed, now)
        if len(self._spent) > _MOST_KEYS:
            del self._spent[next(iter(self._spent))]
        return is_allowed

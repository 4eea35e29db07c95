"""Timestamps. They have up to nine decimals, which a `datetime` would round, so we count in ns."""

import time
from datetime import UTC, datetime

from moorage.protocols.ripdock.errors import invalid

SECOND = 10**9
EPOCH = "1970-01-01T00:00:00Z"


def nanoseconds(timestamp: str) -> int:
    """For text that has the form of a timestamp, though perhaps of no real day."""
    whole, _, fraction = timestamp.removesuffix("Z").partition(".")
    try:
        moment = datetime.fromisoformat(whole).replace(tzinfo=UTC)
    except ValueError:
        raise invalid("A timestamp names no real time.") from None
    return int(moment.timestamp()) * SECOND + int(fraction[:9].ljust(9, "0"))


def written(nanos: int) -> str:
    """To the microsecond."""
    seconds, rest = divmod(nanos, SECOND)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{rest // 1000:06}Z"


def stamp(seconds: float) -> str:
    return written(int(seconds * SECOND))

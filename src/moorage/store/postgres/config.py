"""Where a cluster keeps its state, as the environment says. This imports no driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.core.errors import UsageError

_SHORTEST_KEY = 32


@dataclass(frozen=True)
class ClusterConfig:
    """`lease` is in seconds. The first of `keys` seals secrets, and any of them opens one."""

    store: str = field(repr=False)
    blobs: str = field(repr=False)
    lease: float = 15
    keys: tuple[str, ...] = field(default=(), repr=False)
    schema: str = "moorage"


def cluster_config(environ: Mapping[str, str]) -> ClusterConfig | None:
    """`None` means one machine, with SQLite."""
    store, blobs, lease, keys = (
        environ.get(f"MOORAGE_{name}", "").strip() for name in ("STORE", "BLOBS", "LEASE", "KEY")
    )
    if store.lower() in ("", "sqlite"):
        if blobs:
            raise UsageError("MOORAGE_BLOBS is set, but MOORAGE_STORE is not.", "Set both or none.")
        return None
    scheme, _, rest = store.partition("://")
    if scheme.lower() not in ("postgres", "postgresql"):
        raise UsageError(
            "MOORAGE_STORE is not a Postgres URL.", "Write it as postgresql://USER@HOST/DATABASE."
        )
    if not blobs:
        raise UsageError(
            "MOORAGE_STORE is set, but MOORAGE_BLOBS is not.",
            "Set it to s3://BUCKET, or to a folder that every machine shares.",
        )
    return ClusterConfig(f"postgresql://{rest}", blobs, _seconds(lease), _keys(keys))


def _seconds(text: str) -> float:
    try:
        if 1 <= (seconds := float(text or ClusterConfig.lease)) <= 3600:
            return seconds
    except ValueError:
        pass
    raise UsageError("MOORAGE_LEASE must be a number of seconds from 1 to 3,600.")


def _keys(text: str) -> tuple[str, ...]:
    keys = tuple(key.strip() for key in text.split(",") if key.strip())
    if any(len(key) < _SHORTEST_KEY for key in keys):
        raise UsageError(
            f"Each key in MOORAGE_KEY must have {_SHORTEST_KEY} characters or more.",
            "Make one with `openssl rand -hex 32`.",
        )
    return keys

"""Joining the cluster that the environment names. One machine loads none of its drivers."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from moorage.core.documents import DocumentStore
from moorage.core.errors import UsageError
from moorage.core.extras import install_advice

if TYPE_CHECKING:
    from moorage.store.postgres.cluster import Cluster
    from moorage.store.postgres.config import ClusterConfig

_DRIVERS = ("psycopg", "psycopg_pool", "procrastinate", "obstore")


def configured(environ: Mapping[str, str] = os.environ) -> "ClusterConfig | None":
    if not (environ.get("MOORAGE_STORE") or environ.get("MOORAGE_BLOBS")):
        return None
    from moorage.store.postgres.config import cluster_config

    config = cluster_config(environ)
    if config and not all(map(find_spec, _DRIVERS)):
        raise UsageError("MOORAGE_STORE needs the extra `cluster`.", install_advice("cluster"))
    return config


@asynccontextmanager
async def joined(config: "ClusterConfig | None") -> AsyncIterator["Cluster | None"]:
    """A database that cannot be reached is an error. Nothing ever falls back to SQLite."""
    if config is None:
        yield None
        return
    from moorage.store.postgres.cluster import Cluster

    async with Cluster(config) as cluster:
        yield cluster


@contextmanager
def joined_blocking(config: "ClusterConfig | None") -> Iterator["Cluster | None"]:
    """For a command that only reads or writes the cluster's documents."""
    if config is None:
        yield None
        return
    from moorage.store.postgres.cluster import Cluster

    with Cluster(config) as cluster:
        yield cluster


def shared_cabinet(cluster: "Cluster | None", *, must_seal: bool = False) -> DocumentStore | None:
    if cluster is None:
        return None
    from moorage.store.postgres.documents import PostgresDocuments

    return PostgresDocuments(cluster.database, must_seal=must_seal)

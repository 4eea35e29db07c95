"""Opening the state of RipDock's Runtime."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.app.cluster import configured, joined
from moorage.app.home import find_home
from moorage.gateways.ripdock.trust.registry import Registry
from moorage.gateways.ripdock.trust.sqlite import SqliteTrustStore
from moorage.gateways.ripdock.trust.state import TrustStore

if TYPE_CHECKING:
    from moorage.store.postgres.cluster import Cluster


def ripdock_folder(home: Path) -> Path:
    return home / "ripdock"


@asynccontextmanager
async def open_registry(home: Path, cluster: "Cluster | None" = None) -> AsyncIterator[Registry]:
    store = _trust_store(home, cluster)
    try:
        yield await Registry.open(store)
    finally:
        await store.close()


@asynccontextmanager
async def configured_registry() -> AsyncIterator[Registry]:
    """The one that `serve` would use here."""
    async with joined(configured()) as cluster, open_registry(find_home(), cluster) as registry:
        yield registry


def _trust_store(home: Path, cluster: "Cluster | None") -> TrustStore:
    if cluster is None:
        return SqliteTrustStore(ripdock_folder(home))
    from moorage.gateways.ripdock.trust.postgres import PostgresTrustStore

    database = cluster.database
    return PostgresTrustStore(
        lambda query, values: database.run(lambda: database.rows(query, *values)),
        cluster.notices.watching,
    )

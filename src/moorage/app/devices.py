"""Opening the state of RipDock's Runtime."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from moorage.gateways.ripdock.trust.registry import Registry
from moorage.gateways.ripdock.trust.sqlite import SqliteTrustStore


def ripdock_folder(home: Path) -> Path:
    return home / "ripdock"


@asynccontextmanager
async def open_registry(home: Path) -> AsyncIterator[Registry]:
    store = SqliteTrustStore(ripdock_folder(home))
    try:
        yield await Registry.open(store)
    finally:
        await store.close()

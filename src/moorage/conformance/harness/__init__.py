"""The suite for Moorage's own four specs, in `contracts/harness`.

The author of an adapter awaits `check_store` or `check_sandbox` in a test.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from moorage.conformance import Report, assert_conforms
from moorage.conformance.harness.sandbox import sandbox_subject
from moorage.conformance.harness.store import CatalogMaker, store_subject
from moorage.core.sandbox import SandboxProvider

__all__ = ["check_sandbox", "check_store", "sandbox_subject", "store_subject"]


async def check_store(
    catalog_in: CatalogMaker, capabilities: Collection[str] = (), *, version: str = "1"
) -> Report:
    """Raise `AssertionError` unless the store conforms to that version. See `store_subject`."""
    name = getattr(catalog_in, "__name__", "store")
    subject = store_subject(name, catalog_in, capabilities)
    return await assert_conforms(replace(subject, version=version))


async def check_sandbox(
    new_provider: Callable[[], SandboxProvider], *, version: str = "1"
) -> Report:
    """Raise `AssertionError` unless the provider conforms to that version."""
    return await assert_conforms(replace(sandbox_subject(new_provider), version=version))

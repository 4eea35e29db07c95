"""The user's connectors and secrets, wherever this command's environment keeps them."""

import click

from moorage.app.cluster import configured, joined_blocking, shared_cabinet
from moorage.app.home import find_home
from moorage.connectors.library import Library
from moorage.connectors.registry import Registry
from moorage.core.documents import DocumentStore


def open_registry() -> Registry:
    """It stays open until the command ends."""
    return Registry(find_home(), shared=_shared_documents())


def open_library() -> Library:
    return Library(find_home(), shared=_shared_documents())


def _shared_documents() -> DocumentStore | None:
    cluster = click.get_current_context().with_resource(joined_blocking(configured()))
    return shared_cabinet(cluster, must_seal=True)

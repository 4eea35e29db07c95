"""The user's connectors and secrets, wherever this command's environment keeps them."""

import click

from moorage.app.cluster import configured, joined_blocking, shared_cabinet
from moorage.app.home import find_home
from moorage.connectors.registry import Registry


def open_registry() -> Registry:
    """It stays open until the command ends."""
    cluster = click.get_current_context().with_resource(joined_blocking(configured()))
    return Registry(find_home(), shared=shared_cabinet(cluster, must_seal=True))

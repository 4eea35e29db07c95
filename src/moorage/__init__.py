"""Moorage runs AI agents so that every shell command is a transaction.

async with moorage.open(folder) as workspace:
    session = await workspace.new_session()
    result = await session.bash("make test")
    await session.undo()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from moorage.core.version import VERSION as __version__

if TYPE_CHECKING:
    from moorage.app.opening import import_workspace
    from moorage.app.opening import open_workspace as open
    from moorage.core.effects import Change
    from moorage.core.errors import ConflictError, MoorageError
    from moorage.core.events import Event
    from moorage.core.results import BashResult
    from moorage.core.scope import Scope
    from moorage.core.settings import Environment, Limits, Network, Rule, Settings
    from moorage.runtime.branch import Branch
    from moorage.runtime.control.turn_handle import Turn
    from moorage.runtime.session import Session
    from moorage.runtime.workspace import Approval, Workspace

__all__ = [
    "Approval",
    "BashResult",
    "Branch",
    "Change",
    "ConflictError",
    "Environment",
    "Event",
    "Limits",
    "MoorageError",
    "Network",
    "Rule",
    "Scope",
    "Session",
    "Settings",
    "Turn",
    "Workspace",
    "__version__",
    "import_workspace",
    "open",
]

# Loaded on first use, so that `moorage --help` and the protocol libraries do not pay for them.
_HOMES = {
    "open": "app.opening",
    "import_workspace": "app.opening",
    "Change": "core.effects",
    "ConflictError": "core.errors",
    "MoorageError": "core.errors",
    "Event": "core.events",
    "BashResult": "core.results",
    "Environment": "core.settings",
    "Limits": "core.settings",
    "Network": "core.settings",
    "Rule": "core.settings",
    "Scope": "core.scope",
    "Settings": "core.settings",
    "Branch": "runtime.branch",
    "Session": "runtime.session",
    "Turn": "runtime.control.turn_handle",
    "Approval": "runtime.workspace",
    "Workspace": "runtime.workspace",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'moorage' has no attribute {name!r}")
    module = import_module(f"moorage.{_HOMES[name]}")
    return getattr(module, "open_workspace" if name == "open" else name)

"""What the runtime is handed."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from moorage.core.catalog import Catalog
from moorage.core.cluster import SharedWorkspace
from moorage.core.effects import Root
from moorage.core.errors import UsageError
from moorage.core.model import ModelAdapter
from moorage.core.progress import ProgressSink, ignore_progress
from moorage.core.sandbox import SandboxProvider
from moorage.core.settings import Rule, Settings
from moorage.core.store import WorkspaceStore

if TYPE_CHECKING:
    from moorage.core.connector import ConnectorLibrary
    from moorage.core.profile import Setup
    from moorage.core.wrapping import BusyView, LiveView


class Dependencies(Struct, frozen=True):
    """What a workspace is built from. `hidden` are paths that no command may see."""

    store: WorkspaceStore
    provider: SandboxProvider
    open_model: Callable[[str | None], ModelAdapter]
    settings: Settings = Settings()
    hidden: tuple[str, ...] = ()
    on_progress: ProgressSink = ignore_progress
    save_rules: Callable[[Sequence[Rule]], None] = lambda rules: None
    load_rules: Callable[[], Sequence[Rule]] | None = None
    """The rules that the settings file has now. Without it, those of `settings` hold."""
    remove_rule: Callable[[Rule], None] = lambda rule: None
    catalog: Catalog | None = None
    open_connectors: "Callable[[], ConnectorLibrary] | None" = None
    find_git: Callable[[], str | None] = lambda: None
    """A git that is safe to run outside the sandbox, because no command could have written it."""
    shared: SharedWorkspace | None = None
    for_branch: "Callable[[str], Dependencies] | None" = None
    """In a cluster, those for the holder of a branch's lease, with a store to be closed."""
    reread_settings: Callable[[], Awaitable[Settings]] | None = None
    """In a cluster, loads the current settings. Raises `UsageError` if they are not valid."""
    settings_fault: UsageError | None = None
    """Why the settings are invalid. No turn may run, but an undo or an upload can fix them."""
    home: Path | None = None
    """Where the user's own AGENTS.md is."""
    skill_folders: tuple[Path, ...] = ()
    """The user's own. Of two skills with one name, the later is used."""
    find_setup: "Callable[[str, str | None], Setup] | None" = None
    """For a program to wrap, and the name of its profile if the user has chosen one."""
    abandoned_views: "Callable[[str, tuple[Root, ...]], list[LiveView]]" = lambda *_: []
    """Of wrapped programs whose Moorage process has died."""
    variables: Mapping[str, str] = {}
    shown: tuple[str, ...] = ()
    """What `settings.environment` comes to on this machine."""
    environ: Mapping[str, str] = {}
    """The user's variables, which may name a proxy."""
    package_hosts: Callable[[], Collection[str]] = tuple
    """The servers that the user's package managers use."""
    busy_views: "Callable[[str], Sequence[BusyView]]" = lambda scratch: []

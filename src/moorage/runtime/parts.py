"""What the runtime is handed."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from moorage.core.catalog import Catalog
from moorage.core.cluster import SharedWorkspace
from moorage.core.model import ModelAdapter
from moorage.core.progress import ProgressSink, ignore_progress
from moorage.core.sandbox import SandboxProvider
from moorage.core.settings import Rule, Settings
from moorage.core.store import WorkspaceStore

if TYPE_CHECKING:
    from moorage.core.connector import ConnectorLibrary


class Parts(Struct, frozen=True):
    """What a workspace is built from. `hidden` are paths that no command may see."""

    store: WorkspaceStore
    provider: SandboxProvider
    open_model: Callable[[str | None], ModelAdapter]
    settings: Settings = Settings()
    hidden: tuple[str, ...] = ()
    on_progress: ProgressSink = ignore_progress
    save_rules: Callable[[Sequence[Rule]], None] = lambda rules: None
    catalog: Catalog | None = None
    open_connectors: "Callable[[], ConnectorLibrary] | None" = None
    shared: SharedWorkspace | None = None

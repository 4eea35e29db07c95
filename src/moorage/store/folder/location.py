"""Where a workspace's files are on this machine, and what their filesystems can do."""

from collections.abc import Mapping
from dataclasses import dataclass

from moorage.store.folder.plan import STATE, PlanStore


@dataclass
class Location:
    """`roots` has each root's path, and `scratch` is any directory of Moorage's own.

    `holding` is the workspace's own holding directory. There is none if other machines share the
    folder, since any of them must be able to finish a plan.
    """

    roots: Mapping[str, str]
    scratch: str
    holding: str | None
    plans: PlanStore
    can_exchange: bool = True

    def __post_init__(self) -> None:
        self.may_use_state = self.holding is not None
        self.paths = {**self.roots, **({STATE: self.holding} if self.holding else {})}

"""The runtime of a workspace that many machines share."""

from functools import cached_property

from moorage.runtime.assembly import Runtime
from moorage.runtime.cluster.deployment import Cluster
from moorage.runtime.cluster.router import ClusterRouter
from moorage.runtime.dependencies import Dependencies


class ClusterRuntime(Runtime):
    def __init__(self, dependencies: Dependencies) -> None:
        assert dependencies.shared is not None
        self.shared = dependencies.shared
        super().__init__(dependencies, Cluster(dependencies, self.shared))

    @cached_property
    def router(self) -> ClusterRouter:
        lease_wait = self.dependencies.settings.limits.lease_wait
        return ClusterRouter(self.control, self.shared, self.lease, lease_wait)

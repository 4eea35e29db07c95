"""The plan of the change that is being applied to an attached folder, for any node to finish."""

from moorage.store.postgres.database import Database
from moorage.store.postgres.lease import Lease, lost


class PlanRow:
    """See `PlanStore`."""

    def __init__(self, database: Database, workspace: str, lease: Lease) -> None:
        self._database = database
        self._workspace = workspace
        self._lease = lease

    def read(self) -> bytes:
        query = "SELECT plan FROM leases WHERE workspace = %s AND branch = ''"
        return next((plan for (plan,) in self._database.rows(query, self._workspace) if plan), b"")

    def write(self, data: bytes, *, synced: bool) -> None:
        query = """UPDATE leases SET plan = %s
            WHERE workspace = %s AND branch = '' AND epoch = %s RETURNING 1"""
        if not self._database.rows(query, data or None, self._workspace, self._lease.hold.epoch):
            raise lost()

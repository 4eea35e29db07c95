"""The tables, and bringing a database up to them."""

from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

from moorage.core.errors import StoreError
from moorage.store.postgres.database import Database
from moorage.store.postgres.manifests import migrate_manifests

MAJOR = 2

# Append only. A released migration never changes, and a later one only adds, unless it raises
# MAJOR, so that the nodes of two releases can share a database during an upgrade.
MIGRATIONS = {
    "001_initial": """
        CREATE TABLE cluster (
            major integer NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid(),
            has_marked_blobs boolean NOT NULL DEFAULT false);
        INSERT INTO cluster VALUES (1);
        CREATE TABLE workspaces (
            id text PRIMARY KEY, place bytea UNIQUE, manifest bytea NOT NULL);
        CREATE TABLE leases (
            workspace text PRIMARY KEY, epoch bigint NOT NULL DEFAULT 0, holder text,
            is_worker boolean NOT NULL DEFAULT false,
            until timestamptz NOT NULL DEFAULT '-infinity',
            last_event bigint NOT NULL DEFAULT 0, last_entry bigint NOT NULL DEFAULT 0,
            stamp text NOT NULL DEFAULT '') WITH (fillfactor = 50);
        CREATE TABLE events (
            workspace text, number bigint NOT NULL, session text, seq bigint, turn text,
            type text NOT NULL, at text COLLATE "C" NOT NULL, data bytea NOT NULL,
            PRIMARY KEY (workspace, session, seq));
        CREATE TABLE sessions (
            workspace text, id text, number bigint NOT NULL, record bytea NOT NULL,
            PRIMARY KEY (workspace, id));
        CREATE TABLE turns (
            workspace text, id text, number bigint NOT NULL, session text NOT NULL,
            state text NOT NULL, undone boolean NOT NULL, is_due boolean NOT NULL,
            record bytea NOT NULL, PRIMARY KEY (workspace, id));
        CREATE INDEX turns_by_session ON turns (workspace, session, number);
        CREATE INDEX turns_by_state ON turns (workspace, state, number);
        CREATE INDEX turns_due ON turns (workspace) WHERE is_due;
        CREATE TABLE approvals (
            workspace text, id text, number bigint NOT NULL, session text NOT NULL,
            seq bigint NOT NULL, PRIMARY KEY (workspace, id));
        CREATE TABLE journal (
            workspace text, number bigint, session text NOT NULL, seq bigint NOT NULL,
            turn text NOT NULL, kind text NOT NULL, repositories bytea NOT NULL,
            changes bytea NOT NULL, stamp text NOT NULL DEFAULT '',
            is_applied boolean NOT NULL DEFAULT true, PRIMARY KEY (workspace, number));
        CREATE INDEX journal_by_turn ON journal (workspace, turn);
        CREATE INDEX journal_unapplied ON journal (workspace) WHERE NOT is_applied;
        CREATE TABLE blobs (
            workspace text, digest text, size bigint NOT NULL, data bytea, object text,
            kept_until timestamptz NOT NULL DEFAULT '-infinity', PRIMARY KEY (workspace, digest));
        CREATE TABLE files (
            workspace text, key bytea, parent bytea NOT NULL, path bytea NOT NULL,
            type text NOT NULL, mode integer NOT NULL, size bigint NOT NULL, digest text,
            mtime_ns bigint NOT NULL, PRIMARY KEY (workspace, key),
            FOREIGN KEY (workspace, digest) REFERENCES blobs);
        CREATE INDEX files_by_parent ON files (workspace, parent);
        CREATE INDEX files_by_digest ON files (workspace, digest);
        CREATE TABLE documents (
            owner text, name text, content bytea NOT NULL, PRIMARY KEY (owner, name));
        CREATE TABLE requests (
            number bigint PRIMARY KEY, workspace text NOT NULL, epoch bigint NOT NULL,
            request bytea NOT NULL, is_taken boolean NOT NULL DEFAULT false, reply bytea,
            at timestamptz NOT NULL DEFAULT now());
        CREATE INDEX requests_by_workspace ON requests (workspace);
        CREATE TABLE attendants (
            id text PRIMARY KEY, workspace text NOT NULL, session text, until timestamptz NOT NULL);
        CREATE INDEX attendants_by_workspace ON attendants (workspace);
        CREATE TABLE ripdock_devices (id text PRIMARY KEY, record text, at timestamptz NOT NULL);
        CREATE INDEX ripdock_devices_by_time ON ripdock_devices (at);
        CREATE TABLE ripdock_notes (
            kind text, key text, value text NOT NULL, until double precision NOT NULL,
            number bigint GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (kind, key));
        CREATE INDEX ripdock_notes_by_end ON ripdock_notes (until);
    """,
    "002_plans_and_times": """
        ALTER TABLE leases ADD COLUMN plan bytea;
        ALTER TABLE files ADD COLUMN retimed_at bigint;
        CREATE INDEX files_retimed ON files (workspace, retimed_at) WHERE retimed_at IS NOT NULL;
    """,
    # The new names make a node of format 1 that still runs fail, where it would misread a row.
    "003_compact_content": """
        UPDATE cluster SET major = 2;
        ALTER TABLE blobs RENAME data TO bytes;
        ALTER TABLE blobs RENAME size TO content_size;
        ALTER TABLE blobs ADD COLUMN encoding text NOT NULL DEFAULT 'raw',
            ADD COLUMN length bigint, ADD COLUMN start bigint NOT NULL DEFAULT 0;
        CREATE TABLE omissions (
            workspace text NOT NULL, digest text NOT NULL, size bigint NOT NULL,
            root text NOT NULL, path bytea NOT NULL);
        CREATE UNIQUE INDEX omissions_by_digest
            ON omissions (workspace, digest, root, sha256(path));
    """,
    # The folder's own rows have '' as their branch.
    "004_a_lease_for_each_branch": """
        CREATE TABLE event_counts (
            workspace text PRIMARY KEY, last_event bigint NOT NULL DEFAULT 0)
            WITH (fillfactor = 50);
        INSERT INTO event_counts SELECT workspace, last_event FROM leases;
        ALTER TABLE leases ADD COLUMN branch text NOT NULL DEFAULT '',
            DROP CONSTRAINT leases_pkey, ADD PRIMARY KEY (workspace, branch);
        ALTER TABLE turns ADD COLUMN branch text NOT NULL DEFAULT '';
        ALTER TABLE requests ADD COLUMN branch text NOT NULL DEFAULT '';
    """,
}


def migrate(database: Database) -> None:
    """Of several nodes that start at once, one does it and the others wait."""
    scripts = MIGRATIONS | _queue_migrations()
    # The queue's newest `post` migrations drop what its last release needs, which may still run.
    held_back = set(takewhile(lambda name: "_post_" in name, reversed(scripts)))
    with database.transaction():
        if _applied(database) >= scripts.keys() - held_back:
            return
        schema = database.config.schema
        database.rows("SELECT pg_advisory_xact_lock(hashtext(%s))", f"migrate {schema}")
        if not database.rows("SELECT 1 FROM pg_namespace WHERE nspname = %s", schema):
            database.rows(f"CREATE SCHEMA {schema}")
        database.rows("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
        if not (applied := _applied(database)):
            # The queue's own schema is the sum of its migrations so far.
            database.rows((_queue_sql() / "schema.sql").read_text("utf-8"))
        for name, script in scripts.items():
            if name not in applied and not (applied and name in held_back):
                if isinstance(script, str):
                    database.rows(script)
                elif applied:
                    database.rows(script.read_text("utf-8"))
                database.rows("INSERT INTO migrations VALUES (%s)", name)
        migrate_manifests(database)


def _applied(database: Database) -> set[str]:
    query = "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = 'cluster'"
    if not database.rows(query, database.config.schema):
        return set()
    [(major,)] = database.rows("SELECT major FROM cluster")
    if major > MAJOR:
        raise StoreError(
            f"The cluster's database has format {major}, and this Moorage reads format {MAJOR}.",
            "Upgrade Moorage to use it. Nothing was changed.",
        )
    return {name for (name,) in database.rows("SELECT name FROM migrations")}


def _queue_sql() -> Path:
    """Found without importing procrastinate, which most commands have no use for."""
    spec = find_spec("procrastinate")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name="procrastinate")
    return Path(spec.origin).with_name("sql")


def _queue_migrations() -> dict[str, Path]:
    return {f"queue/{path.name}": path for path in sorted(_queue_sql().glob("migrations/*.sql"))}

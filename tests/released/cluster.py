"""A cluster's rows and bucket as one file, after an export has been imported into it."""

import base64
import gzip
import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import psycopg

from moorage.app.cluster import configured
from moorage.store.postgres import schema
from moorage.store.postgres.cluster import Cluster
from scripts.cluster_servers import Postgres
from tests.support.command_line import moorage

# The queue's tables are its library's, and `files` refers to `blobs`.
TABLES = """SELECT tablename FROM pg_tables WHERE schemaname = 'moorage'
    AND tablename !~ '^procrastinate|^migrations' ORDER BY tablename"""


def file_of(format_directory):
    """Beside the format's directory, since a released one never changes."""
    return format_directory.parent / "clusters" / f"{format_directory.name}.json.gz"


def connected(url):
    return psycopg.connect(url, options="-c search_path=moorage")


def capture_cluster(export, destination):
    with tempfile.TemporaryDirectory() as top, Postgres(Path(top, "postgres")) as postgres:
        url, bucket = postgres.new_database(), Path(top, "bucket")
        done = moorage(
            "import", export, environ={"MOORAGE_STORE": url, "MOORAGE_BLOBS": str(bucket)}
        )
        assert done.returncode == 0, done.stderr
        with connected(url) as connection:
            tables = {}
            for (table,) in connection.execute(TABLES).fetchall():
                with connection.cursor().copy(f"COPY {table} TO STDOUT") as rows:
                    tables[table] = b"".join(rows).decode()
        objects = {
            str(path.relative_to(bucket)): base64.b64encode(path.read_bytes()).decode()
            for path in bucket.rglob("*")
            if path.is_file()
        }
    stored = {"migrations": [*schema.MIGRATIONS], "tables": tables, "objects": objects}
    file_of(destination).parent.mkdir(exist_ok=True)
    file_of(destination).write_bytes(gzip.compress(json.dumps(stored).encode()))


def restore_cluster(source, environ, bucket):
    """Fill an empty database, which is left at the migration that it had."""
    stored = json.loads(gzip.decompress(file_of(source).read_bytes()))
    released = {name: schema.MIGRATIONS[name] for name in stored["migrations"]}
    with patch.object(schema, "MIGRATIONS", released), Cluster(configured()):
        pass
    with connected(environ["MOORAGE_STORE"]) as connection:
        connection.execute("DELETE FROM cluster")
        for table, rows in stored["tables"].items():
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(rows)
    for key, content in stored["objects"].items():
        (bucket / key).parent.mkdir(parents=True, exist_ok=True)
        (bucket / key).write_bytes(base64.b64decode(content))

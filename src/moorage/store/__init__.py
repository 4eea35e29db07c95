"""The workspace store: a manifest, a SQLite log, blobs, and the files themselves."""

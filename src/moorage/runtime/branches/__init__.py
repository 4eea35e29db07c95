"""Branches: private, durable versions of the files, and merging them into the folder."""

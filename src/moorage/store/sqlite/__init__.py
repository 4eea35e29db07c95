"""The store for one machine: a directory for each workspace."""

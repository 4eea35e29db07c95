"""The store for many machines: Postgres, with large blobs in a bucket."""

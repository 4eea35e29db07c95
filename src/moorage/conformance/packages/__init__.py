"""Contract packages: sealing and verifying ours, and fetching those of the protocols' makers."""

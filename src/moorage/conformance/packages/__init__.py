"""Contract packages: sealing and verifying ours, and fetching the protocols' upstream ones."""

"""Cases and seeded faults of our own, which need no checkout."""

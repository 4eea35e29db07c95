"""What the adapter does for each of the makers' case IDs. Every check drives the real library."""

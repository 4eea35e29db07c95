"""What the built-in engine knows of English, beyond what Harper tells it."""

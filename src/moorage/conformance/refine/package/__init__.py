"""Reading and verifying the makers' package."""

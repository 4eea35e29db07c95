"""What earlier releases offered and stored, which every later one must keep working with."""

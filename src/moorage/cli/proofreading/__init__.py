"""What `refine check` does with files."""

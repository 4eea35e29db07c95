"""The embedded model: fetched once, converted if need be, and run in this process."""

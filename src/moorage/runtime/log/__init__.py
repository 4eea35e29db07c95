"""Writing a turn's events, and working out from them where it stands."""

"""The JSON files that the makers' runner reads and writes. Unknown members are ignored."""

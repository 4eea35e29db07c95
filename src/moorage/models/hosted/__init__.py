"""Models behind an HTTP API. A dialect knows one API and does no I/O; the client does it."""

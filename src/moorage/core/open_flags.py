"""Flags for `os.open` that not every Python has."""

import os
import sys

O_PATH: int = getattr(os, "O_PATH", 0o10000000 if sys.platform == "linux" else os.O_RDONLY)
"""Open a name without reading it. A Python that was built against old headers lacks it in `os`."""

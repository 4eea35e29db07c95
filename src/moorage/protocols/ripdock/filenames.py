"""Making a name of our own from one that a peer suggests."""

import re

_LONGEST = 120  # Bytes.


def safe_name(suggested: str) -> str:
    """One visible name, which no shell or program takes for a path, an option or a pattern."""
    last = re.split(r"[/\\]", suggested)[-1]
    name = re.sub(r"[^\w.-]+", "_", last).lstrip("._-").rstrip(".")
    return name.encode()[-_LONGEST:].decode(errors="ignore").lstrip("._-") or "file"

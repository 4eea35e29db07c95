"""Saying how to get an optional part."""

import shlex
import sys


def install_advice(extra: str) -> str:
    # Only the pip of this environment knows that Moorage is installed. Any other would fetch
    # whatever a package index has under the name.
    return f"Add it with: {shlex.quote(sys.executable)} -m pip install 'moorage[{extra}]'"

"""Where Moorage keeps its state."""

import os
from collections.abc import Mapping
from pathlib import Path


def find_home(environ: Mapping[str, str] = os.environ) -> Path:
    if chosen := environ.get("MOORAGE_HOME"):
        return Path(os.path.realpath(os.path.expanduser(chosen)))
    import platformdirs

    return Path(os.path.realpath(platformdirs.user_data_dir("moorage", appauthor=False)))

"""Where Moorage keeps its state."""

import os
from collections.abc import Mapping
from pathlib import Path

from moorage.core.errors import UsageError


def find_home(environ: Mapping[str, str] = os.environ) -> Path:
    if chosen := environ.get("MOORAGE_HOME"):
        return Path(os.path.realpath(os.path.expanduser(chosen)))
    import platformdirs

    try:
        return Path(os.path.realpath(platformdirs.user_data_dir("moorage", appauthor=False)))
    except RuntimeError as error:  # As in a container that runs under a bare user ID.
        raise UsageError("This user has no home folder.", "Set MOORAGE_HOME or HOME.") from error

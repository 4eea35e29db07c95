"""Finding a protocol's upstream package."""

from pathlib import Path

from moorage.core.errors import UsageError


def upstream_root(name: str, given: Path | None) -> Path:
    """The value of a `--root` option, which defaults to what `conform pull NAME` fetched."""
    if (root := given or pulled_root(name)) is None:
        raise UsageError(
            f"The upstream {name} package is not here.",
            f"Run `moorage conform pull {name}`, or give --root DIR.",
        )
    return root


def pulled_root(name: str) -> Path | None:
    from moorage.app.home import find_home
    from moorage.conformance.packages.upstream import cached_root

    return root if (root := cached_root(find_home(), name)).is_dir() else None

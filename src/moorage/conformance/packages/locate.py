"""Finding the contract packages that ship with the kit."""

from pathlib import Path

from moorage.core.errors import NotFoundError

_PACKAGE = Path(__file__).resolve().parents[2]


def contracts_folder() -> Path:
    """A wheel carries inside the package what a checkout has at its top."""
    installed = _PACKAGE / "_contracts"
    return installed if installed.is_dir() else _PACKAGE.parents[1] / "contracts"


def contract_roots(folder: Path | None = None) -> list[Path]:
    """Every `NAME/VERSION`, sealed or not, so that one without a manifest cannot hide."""
    return sorted(path for path in (folder or contracts_folder()).glob("*/*") if path.is_dir())


def contract_root(name: str, version: str) -> Path:
    if not (root := contracts_folder() / name / version).is_dir():
        raise NotFoundError(f"This kit has no version {version} of the {name} contract.")
    return root

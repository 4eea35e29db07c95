"""Declarations that come with Moorage."""

from pathlib import Path


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}

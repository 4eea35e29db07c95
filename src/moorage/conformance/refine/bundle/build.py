"""Writing the bundle."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from moorage.core.version import VERSION

ENTRY = "moorage.conformance.refine.bundle.main"

_SOURCE_ROOT = Path(__file__).parents[4]


def bundle() -> str:
    lines = ["#!/usr/bin/env python3", Path(__file__).with_name("loader.py").read_text("utf-8")]
    lines.append(f"\n# From Moorage {VERSION}.\nSOURCES = {{")
    for name, source in sorted(sources().items()):
        quoted = source.replace("\\", "\\\\").replace("'''", r"\'\'\'")
        lines.append(f"    {name!r}: '''{quoted}''',")
    lines.append(f'}}\n\nif __name__ == "__main__":\n    run(SOURCES, {ENTRY!r})\n')
    return "\n".join(lines)


def sources() -> dict[str, str]:
    """The entry module and all that it needs. Their packages are left empty."""
    found: dict[str, str] = {}
    waiting = [ENTRY]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = _file(name).read_text("utf-8")
            waiting += _imports(name, found[name])
    packages = {name.rsplit(".", up)[0] for name in found for up in range(1, name.count(".") + 1)}
    return dict.fromkeys(packages, "") | found


def _file(module: str) -> Path:
    return _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")


def _imports(module: str, source: str) -> Iterator[str]:
    for node in ast.parse(source, module, feature_version=(3, 9)).body:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            is_package = node.module.startswith("moorage") and not _file(node.module).exists()
            names = (
                [f"{node.module}.{each.name}" for each in node.names]
                if is_package
                else [node.module]
            )
        else:
            continue
        for name in names:
            if name.startswith("moorage.") and _file(name).exists():
                yield name
            elif name.partition(".")[0] not in sys.stdlib_module_names:
                raise ImportError(f"{module} is in the Refine bundle, so it cannot import {name}.")

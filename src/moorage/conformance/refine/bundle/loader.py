"""The conformance runner for Refine Protocol 1.0. It needs Python 3.9 or later, and nothing else.

Written by `moorage conform refine bundle`, from Moorage's source, under the Apache License 2.0.
Do not edit it: run that command again. Use `--help` for its commands.
"""

from __future__ import annotations
import __future__

import asyncio
import contextlib
import importlib.abc
import importlib.util
import itertools
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any


class Loader(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports modules from their source. Each may have submodules."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_ours = name in self._sources
        return importlib.util.spec_from_loader(name, self, is_package=True) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        name, postponed = module.__name__, __future__.annotations.compiler_flag
        exec(compile(self._sources[name], name, "exec", postponed), vars(module))


@contextlib.asynccontextmanager
async def _timeout(seconds: float | None) -> AsyncIterator[SimpleNamespace]:
    task, expired = asyncio.current_task(), []
    assert task

    def expire() -> None:
        expired.append(True)
        task.cancel()

    timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, expire)
    try:
        yield SimpleNamespace(expired=lambda: bool(expired))
    except asyncio.CancelledError:
        if expired:
            raise TimeoutError from None
        raise
    finally:
        if timer:
            timer.cancel()


def _pairwise(items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    every = list(items)
    return ((every[at - 1], every[at]) for at in range(1, len(every)))


def run(sources: Mapping[str, str], entry: str) -> None:
    vars(asyncio).setdefault("timeout", _timeout)  # New in Python 3.11.
    vars(itertools).setdefault("pairwise", _pairwise)  # New in Python 3.10.
    sys.meta_path.insert(0, Loader(sources))
    sys.exit(importlib.import_module(entry).main(__file__))

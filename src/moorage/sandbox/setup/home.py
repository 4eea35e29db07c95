"""Gathering the user's setup, and making a sandbox's home from it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from moorage.sandbox.paths import is_within
from moorage.sandbox.setup import git, java, packages, stores
from moorage.sandbox.setup.findings import Setup


def gather(host: Mapping[str, str], roots: Sequence[str], home: str) -> Setup:
    setup = Setup(host, roots, home)
    for part in (git, packages, java, stores):
        part.gather(setup)
    return setup


def package_hosts(host: Mapping[str, str], roots: Sequence[str]) -> set[str]:
    """The servers that the user's package managers use, as patterns."""
    setup = Setup(host, [*map(os.path.realpath, roots)], "")
    for part in (packages, java):
        part.gather(setup)
    return {*setup.hosts, *packages.REGISTRIES}


def fill(directory: str, cache: str, setup: Setup, shown: Iterable[str]) -> None:
    """`directory` is a home that no command has used yet, and `cache` is its `.cache`.

    What is `shown` of the user's own home gets a link, so that `~` finds it too.
    """
    for name, content in setup.files.items():
        os.makedirs(os.path.dirname(path := f"{directory}/{name}"), exist_ok=True)
        with open(path, "xb") as file:
            file.write(content)
    for name in setup.caches:
        # One level only, since commands can leave links in the cache.
        with suppress(FileExistsError):
            os.mkdir(f"{cache}/{(own := cache_name(name))}")
        os.makedirs(os.path.dirname(path := f"{directory}/{name}"), exist_ok=True)
        os.symlink(f"../.cache/{own}", path)
    for path in sorted(shown, reverse=True):
        if is_within(path, setup.user_home) and not is_within(path, f"{setup.user_home}/.cache"):
            _link(directory + path.removeprefix(setup.user_home), path, is_asked_for=True)


def cache_name(name: str) -> str:
    return name.lstrip(".").replace("/", "-")


def _link(place: str, target: str, *, is_asked_for: bool = False) -> None:
    if os.path.realpath(parent := os.path.dirname(place)) != parent or os.path.islink(place):
        return
    with suppress(OSError):
        if os.path.isdir(place):
            for name in set(os.listdir(target)) - {".cache"}:
                _link(f"{place}/{name}", f"{target}/{name}")
            return
        if is_asked_for and os.path.exists(place):
            os.unlink(place)
        os.makedirs(parent, exist_ok=True)
        os.symlink(target, place)

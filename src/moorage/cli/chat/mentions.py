"""`@path` in a message: completing it, and attaching the image that it names."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from moorage.cli.images import read_image

# A backslash makes the next character, such as a space, a part of the path.
_MENTION = r"(?<!\S)@((?:\\.|[^\s\\])*)"
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_SCANNED_NAMES = 5000


def mentioned_images(message: str, folder: Path) -> list[bytes]:
    paths = (_path(folder, each.rstrip(".,;:!?)")) for each in re.findall(_MENTION, message))
    images = (x for x in dict.fromkeys(paths) if x.suffix.lower() in _IMAGE_SUFFIXES)
    return [read_image(path) for path in images if os.path.isfile(path)]


def is_completable(text: str) -> bool:
    return bool(re.fullmatch(r"/\w*", text) or re.search(_MENTION + r"\Z", text[-1000:]))


class ChatCompleter(Completer):
    def __init__(self, folder: Path, commands: Mapping[str, str]) -> None:
        self._folder = folder
        self._commands = commands

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if mention := re.search(_MENTION + r"\Z", text):
            yield from self._paths(mention[1])
        elif text.startswith("/"):
            for name, summary in self._commands.items():
                if name.startswith(text.lower()):
                    yield Completion(name, -len(text), display_meta=summary)

    def _paths(self, typed: str) -> Iterator[Completion]:
        directory, slash, start = typed.rpartition("/")
        names = []
        with (
            suppress(OSError, ValueError),
            os.scandir(_path(self._folder, directory + slash)) as entries,
        ):
            names = [entry.name + "/" * entry.is_dir() for entry in islice(entries, _SCANNED_NAMES)]
        for name in sorted(filter(str.isprintable, names)):
            escaped = re.sub(r"[\s\\]", r"\\\g<0>", name)
            if escaped.lower().startswith(start.lower()) and (start or not name.startswith(".")):
                yield Completion(escaped, -len(start), display=name)


def _path(folder: Path, typed: str) -> Path:
    return folder / os.path.expanduser(re.sub(r"\\(.)", r"\1", typed))

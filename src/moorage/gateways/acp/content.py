"""Turning an editor's prompt into a message, and changes into an editor's diffs."""

import base64
import binascii
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import schema

from moorage.core.effects import FOLDER, Change, Entry
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.text import inert
from moorage.runtime.log.tool_results import describe_changes, is_housekeeping
from moorage.runtime.workspace import Workspace

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

# An editor's diff holds both versions whole.
_MOST_DIFFS = 50
_LARGEST_FILE = 500_000


def read_prompt(blocks: Sequence[object]) -> tuple[str, list[bytes]]:
    """The text, with each mentioned file named or quoted, and the images."""
    parts, images = [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                parts.append(block.text)
            case schema.ResourceContentBlock():
                parts.append(_name_of(block.uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as it):
                parts.append(f"\n<file name={_name_of(it.uri)!r}>\n{it.text}\n</file>\n")
            case schema.EmbeddedResourceContentBlock():
                parts.append(_name_of(block.resource.uri))
            case schema.ImageContentBlock():
                try:
                    images.append(base64.b64decode(block.data))
                except (binascii.Error, ValueError):
                    raise UsageError("An image is not valid base64.") from None
            case _:
                raise UsageError("Moorage takes text, files and images.", "Send it without audio.")
    return " ".join(parts), images


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=inert(text))


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(text))


async def change_contents(workspace: Workspace, changes: Sequence[Change]) -> list[Content]:
    """A diff for each text file, and then one line for all that a diff cannot show."""
    contents: list[Content] = []
    rest = []
    for change in changes:
        diff = await _diff(workspace, change) if len(contents) < _MOST_DIFFS else None
        if diff:
            contents.append(diff)
        if not diff or change.after is None:  # The diff of a deletion only shows an empty file.
            rest.append(change)
    return contents + ([text_content(describe_changes(rest))] if rest else [])


async def _diff(workspace: Workspace, change: Change) -> schema.FileEditToolCallContent | None:
    entries = [entry for entry in (change.before, change.after) if entry]
    if change.root != FOLDER or change.old_path or is_housekeeping(change):
        return None
    if any(entry.type != "file" or entry.size > _LARGEST_FILE for entry in entries):
        return None
    try:
        old, new = await _text(workspace, change.before), await _text(workspace, change.after)
    except (NotFoundError, UnicodeDecodeError):
        return None
    if old == new or "\0" in f"{old}{new}":
        return None
    path = str(workspace.folder / change.path)
    return schema.FileEditToolCallContent(path=path, old_text=old, new_text=new or "")


async def _text(workspace: Workspace, entry: Entry | None) -> str | None:
    return (await workspace.read_blob(entry.digest)).decode() if entry and entry.digest else None


def _name_of(uri: str) -> str:
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else uri

"""docs/reference.md, from the commands' own help."""

import inspect
import re
from pathlib import Path

import click

from scripts.command_tree import commands

PAGE = Path(__file__).resolve().parent.parent / "docs/reference.md"
_START = """# Command reference

<!-- Written by scripts/generate-reference. Change the command's help, not this page. -->

`moorage help COMMAND` shows the same. [Working with Moorage](usage.md) has what all commands have
in common. An option that several commands share is explained [at the end](#shared-options).
"""
_SHARED_BY = 6
_RANGE = re.compile(r" *\[[\d.<=]*x[<>=][\d.=]+\]|; [\d.<=]*x[<>=][\d.=]+")


def reference() -> str:
    root, *contexts = commands()
    everywhere = [row for context in contexts for row in _options(context)]
    shared = [row for row in dict.fromkeys(everywhere) if everywhere.count(row) >= _SHARED_BY]
    links = (f"[{c.info_name}](#moorage-{c.info_name})" for c in contexts if c.parent is root)
    sections = [_section(context, shared) for context in contexts]
    index = " ·\n".join(links) + "\n"
    return "\n".join([_START, index, *sections, "## Shared options\n", _table(shared)])


def _section(context: click.Context, shared: list[tuple[str, str]]) -> str:
    command, path = context.command, context.command_path
    parts = [f"{'##' if path.count(' ') == 1 else '###'} {path}\n"]
    if not isinstance(command, click.Group):
        parts.append(f"`{path} {' '.join(command.collect_usage_pieces(context))}`\n")
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        is_laid_out = paragraph.startswith("\b")
        parts.append(f"```text{paragraph[1:]}\n```\n" if is_laid_out else _plain(paragraph) + "\n")
    rows = _options(context)
    if own := [row for row in rows if row not in shared]:
        parts.append(_table(own))
    if common := [f"`{row[0].split()[0]}`" for row in rows if row in shared]:
        parts.append(f"Shared options: {', '.join(common)}.\n")
    return "\n".join(parts)


def _options(context: click.Context) -> list[tuple[str, str]]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    records = filter(None, (option.get_help_record(context) for option in options))
    return [(flag, _RANGE.sub("", text)) for flag, text in records]


def _table(rows: list[tuple[str, str]]) -> str:
    cells = [(f"`{flag}`", _plain(" ".join(text.split()))) for flag, text in rows]
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in cells]
    return "".join(f"| {line} |\n" for line in ["Option | Meaning", "--- | ---", *lines])


def _plain(text: str) -> str:
    """Escape what Markdown would take for markup, outside code."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda match: match[1] or "\\" + match[0], text)


if __name__ == "__main__":
    PAGE.write_text(reference())

"""Turning bytes and names of unknown origin into text that is safe to store and to show."""

import re

_SURROGATES = re.compile("[\ud800-\udfff]")
# Control characters, and the marks that reorder text on screen. Tab and line feed are harmless.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def valid_text(text: str) -> str:
    """Replace lone surrogates, which come from undecodable names and which JSON cannot carry."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def inert(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], valid_text(text))


def inert_line(text: str) -> str:
    """`inert`, for a name that must not break its line."""
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: list[str], limit: int = 10) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(inert_line(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def byte_size(size: float) -> str:
    if size < 1000:
        return counted(int(size), "byte")
    for unit in ("kB", "MB", "GB"):
        size /= 1000
        if size < 1000:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:.1f} TB"

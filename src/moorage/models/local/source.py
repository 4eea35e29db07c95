"""What the text after `local:` names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.text import inert_line

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_REPOSITORY = re.compile(
    r"(?:(?:https://)?(?:huggingface|hf)\.co/)?(?P<name>\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(?:[:/](?P<variant>\w[\w./+-]{0,200}))?/?",
    re.ASCII,
)


@dataclass(frozen=True)
class Repository:
    """`variant` picks among GGUF files: a quantisation such as `Q4_K_M`, or a file's path."""

    name: str
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.name}:{self.variant}" if self.variant else self.name


def parse_source(text: str) -> Path | Repository:
    text = text or DEFAULT_REPOSITORY
    path = Path(os.path.expanduser(text)).absolute()
    named = _REPOSITORY.fullmatch(text)
    if text.lower().endswith(".gguf"):
        if not (named and named["variant"]) or os.path.exists(path):
            return path
    elif text.startswith(("/", "~", "./", "../")):
        return path
    if not named:
        raise UsageError(
            f"'{inert_line(text)}' is neither a GGUF file nor a repository's name.",
            "Write local:PATH.gguf, local:OWNER/NAME or local:OWNER/NAME:QUANTISATION.",
        )
    return Repository(named["name"], named["variant"] or "")

"""The log of a server, on standard error."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from moorage.core.progress import Progress
from moorage.core.text import inert

log_option: Callable[[Callable[..., Any]], Callable[..., Any]] = click.option(
    "--log",
    "log_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    help="text has only trouble; json, a cluster's default, has each request and turn too.",
)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname}: {inert(super().format(record))}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "at": at.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("moorage").setLevel(logging.INFO if as_json else logging.WARNING)
    for chatty in ("psycopg", "procrastinate"):  # What they would repeat, we report once.
        logging.getLogger(chatty).setLevel(logging.ERROR)


def log_progress(progress: Progress) -> None:
    """In place of a progress display. Only notices are kept."""
    if not progress.total:
        logging.getLogger("moorage").warning("%s", progress.label)

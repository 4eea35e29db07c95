"""Showing what the RipDock App reports."""

import sys
from contextlib import suppress

import click
import msgspec

from moorage.cli.rich_text import RichTextView
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import MoorageError
from moorage.core.text import inert_line
from moorage.protocols import ripdock
from moorage.protocols.ripdock import RipDockError, Update
from moorage.protocols.ripdock import messages as m


class UpdateDisplay:
    def __init__(self, as_json: bool) -> None:
        self.terminal = Terminal(sys.stdout)
        self._as_json = as_json
        self._text = RichTextView(self.terminal)
        self._notices = Terminal(sys.stderr)
        self._cards: dict[str | None, str] = {}

    def show(self, update: Update) -> None:
        if self._as_json:
            print_json(msgspec.to_builtins(update, enc_hook=_plain))
            return
        if isinstance(update, ripdock.TextAdded):
            self._text.add(update.text)
            return
        self._text.end()
        match update:
            case ripdock.BlockAdded():
                self._block(update.block)
            case ripdock.FileSaved():
                self.terminal.line(f"Saved {inert_line(str(update.path))}", fg="green")
            case ripdock.Failed():
                self.warn(update.error)
            case ripdock.Connectivity():
                news = "Connected again." if update.is_connected else "Reconnecting…"
                self._notices.line(news, dim=True)

    def past(self, messages: list[tuple[m.Role, str]]) -> None:
        for role, text in messages:
            if role == "user":
                self.terminal.line(f"> {text}", bold=True)
            else:
                self._text.add(text)
                self._text.end()

    def end(self) -> None:
        self._text.end()

    def prompt(self) -> None:
        self._text.end()
        click.echo("> ", nl=False)

    def warn(self, error: MoorageError) -> None:
        self._notices.line(str(error), fg="red")

    def _block(self, block: m.Block) -> None:
        with suppress(RipDockError):
            if block.mime_type == m.ACTIVITY:
                card = ripdock.decode_body(block.content, m.Activity, tolerant=True)
                if not card.detail_id or self._cards.get(card.detail_id) != card.summary:
                    self.terminal.line(f"$ {inert_line(card.summary)}", dim=True)
                if card.status in ("failed", "retrying"):
                    self.terminal.line(f"  {card.status}", fg="yellow")
                self._cards[card.detail_id] = card.summary
                return
        if block.title:
            self.terminal.line(block.title, bold=True)
        if block.kind in ("text", "markdown"):
            self._text.add(block.content)
            self._text.end()
        else:
            self.terminal.line(block.content)


def _plain(value: object) -> object:
    if isinstance(value, RipDockError):
        return {"code": value.reason, "message": str(value)}
    return str(value)

"""`refine serve` and `refine check`."""

import asyncio
import logging
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import click

from moorage.app.home import find_home
from moorage.cli.flags import json_option, unused_folder_option
from moorage.cli.proofreading import files
from moorage.cli.proofreading.output import show
from moorage.cli.proofreading.review import Reviewer
from moorage.cli.running import asynchronous, on_interrupt
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import ConflictError, UsageError
from moorage.core.text import counted
from moorage.gateways.refine.server import serve
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine import UnreachableError
from moorage.protocols.refine.discovery import DESCRIPTOR_NAME, default_descriptor, discover
from moorage.writing.setup import default_checker, language_tag

_FOLDER = click.Path(file_okay=False, path_type=Path)
_PATH = click.Path(readable=False, allow_dash=True, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)

_model = click.option(
    "--model", metavar="MODEL", help="Also send the prose to this model, such as ollama:NAME."
)
_dictionary = click.option(
    "--dictionary",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your words, one a line (default: dictionary.txt in MOORAGE_HOME).",
)


@click.group("refine")
def refine_command() -> None:
    """Check spelling and grammar, in editors and in files, over the Refine protocol."""


@refine_command.command("serve")
@click.option(
    "--descriptor-dir", type=_FOLDER, metavar="DIR", help="Publish here, not where editors look."
)
@click.option(
    "--language", default="en-US", metavar="TAG", help="en-US, en-GB, en-AU, en-CA or en-IN."
)
@_dictionary
@_model
@click.option("--reports", type=_FILE, help="Offer Report, and append each one to this file.")
@unused_folder_option
@json_option
@asynchronous
async def serve_command(
    descriptor_dir: Path | None,
    language: str,
    dictionary: Path | None,
    model: str | None,
    reports: Path | None,
    as_json: bool,
) -> None:
    """Give editors writing checks. No text leaves this machine without --model."""
    if reports and not reports.absolute().parent.is_dir():
        raise UsageError(f"There is no folder for {reports}.")
    logging.basicConfig(format="%(message)s")
    folder = (descriptor_dir or default_descriptor().parent).absolute()
    stopped = asyncio.Event()
    async with _serving(folder, language_tag(language), dictionary, model, reports) as descriptor:
        with on_interrupt(stopped.set):
            if as_json:
                print_json({"descriptor": str(descriptor)})
            else:
                Terminal(sys.stdout).line(f"Editors can connect through {descriptor}")
            await stopped.wait()


@refine_command.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=_PATH)
@click.option("--fix", is_flag=True, help="Apply every suggestion.")
@click.option("--explain", is_flag=True, help="Give the reason for each finding.")
@click.option(
    "--syntax",
    type=click.Choice(list(files.SYNTAXES), case_sensitive=False),
    help="Default: by the file's extension.",
)
@click.option(
    "--encoding", default="utf-8", metavar="NAME", help="For files with no byte order mark."
)
@click.option("--language", metavar="TAG", help="Take all prose for this language, such as en-GB.")
@click.option("--descriptor", "--descriptor-dir", type=_PATH, help="Use the server published here.")
@click.option("--private", is_flag=True, help="Use no running server.")
@_dictionary
@_model
@click.option(
    "-C",
    "folder",
    type=_FOLDER,
    default=".",
    metavar="DIR",
    help="The folder that holds the files (default: the current one).",
)
@json_option
@asynchronous
async def check_command(
    paths: tuple[Path, ...],
    fix: bool,
    explain: bool,
    syntax: str | None,
    encoding: str,
    language: str | None,
    descriptor: Path | None,
    private: bool,
    dictionary: Path | None,
    model: str | None,
    folder: Path,
    as_json: bool,
) -> int:
    """Check Markdown, LaTeX or plain text. `-` is standard input.

    Uses the running server, or else a private one. Exits with 1 if findings remain, and with 2 if
    a file could not be read or written.
    """
    if fix and files.STANDARD_INPUT in paths:
        raise UsageError("--fix needs a file, not standard input.")
    is_private = private or bool(dictionary or model)
    if descriptor and is_private:
        raise UsageError("A running server has its own model and dictionary.", "Drop --descriptor.")
    language = language and language_tag(language)
    terminal, errors = Terminal(sys.stdout), Terminal(sys.stderr)
    results: list[dict[str, object]] = []
    found = fixed = failed = 0
    async with _some_server(descriptor, is_private, dictionary, model) as path_of_server:
        reviewer = Reviewer(path_of_server, language, fix, explain)
        for path in paths:
            name = click.format_filename(path)
            try:
                file = files.read(path if path == files.STANDARD_INPUT else folder / path, encoding)
                review = await reviewer.review(file.text, files.syntax_of(path, syntax))
                if review.text != file.text:
                    files.replace(file, review.text)
            except (UsageError, ConflictError) as error:
                errors.line(f"Error: {error}", fg="red")
                results.append({"path": name, "error": click.format_filename(str(error))})
                failed += 1
                continue
            found, fixed = found + len(review.findings), fixed + review.fixed
            facts = {
                "coverage": review.coverage,
                "fixed": review.fixed,
                "findings": review.findings,
            }
            results.append({"path": name, **facts})
            if not as_json:
                show(terminal, name, review)
    if as_json:
        print_json({"files": results})
    elif failed < len(paths):
        done = f"Fixed {fixed:,}. " if fix else ""
        terminal.line(
            f"{done}{counted(found, 'finding')} in {counted(len(paths) - failed, 'file')}."
        )
    return Status.USAGE if failed else Status.FAILED if found else Status.DONE


@asynccontextmanager
async def _serving(
    folder: Path, language: str, dictionary: Path | None, model: str | None, reports: Path | None
) -> AsyncIterator[Path]:
    home, adapter = find_home(), None
    if model:  # Never MOORAGE_MODEL: what the user types goes to a model only on request.
        from moorage.models.registry import open_model

        adapter = open_model(model, home=home, environ=os.environ)
    words = dictionary or home / "dictionary.txt"
    async with (
        aclosing(default_checker(language=language, dictionary=words, model=adapter)) as checker,
        serve(folder, checker, Settings(reports=reports)) as descriptor,
    ):
        yield descriptor


@asynccontextmanager
async def _some_server(
    named: Path | None, is_private: bool, dictionary: Path | None, model: str | None
) -> AsyncIterator[Path]:
    if named:
        path = named / DESCRIPTOR_NAME if named.is_dir() else named
        if not _is_running(path):
            raise UnreachableError(f"No Refine server is running at {named}.")
        yield path
    elif not is_private and _is_running(default_descriptor()):
        yield default_descriptor()
    else:
        with tempfile.TemporaryDirectory(prefix="moorage-") as folder:
            async with _serving(Path(folder), "en-US", dictionary, model, None) as path:
                yield path


def _is_running(descriptor: Path) -> bool:
    """A server that crashed leaves its descriptor behind."""
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(5)
            probe.connect(discover(descriptor).socket_path)
    except (UnreachableError, OSError):
        return False
    return True

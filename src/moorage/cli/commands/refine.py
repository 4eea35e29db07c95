"""`refine serve` and `refine check`."""

import asyncio
import logging
import sys
from contextlib import aclosing
from pathlib import Path

import click

from moorage.cli.flags import json_option
from moorage.cli.proofreading import files
from moorage.cli.proofreading.batch import Batch, Options
from moorage.cli.proofreading.output import JsonOutput, Output, PatchOutput, TextOutput
from moorage.cli.proofreading.projects import Projects
from moorage.cli.proofreading.sarif import SarifOutput
from moorage.cli.proofreading.server import find_server
from moorage.cli.running import asynchronous, on_interrupt
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import UsageError
from moorage.gateways.refine.server import serve
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine.discovery import default_descriptor
from moorage.writing.setup import language_tag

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
    "--language", metavar="TAG", help="en-US (the default), en-GB, en-AU, en-CA or en-IN."
)
@_dictionary
@_model
@click.option("--reports", type=_FILE, help="Offer Report, and append each one to this file.")
@click.option(
    "-C",
    "folder",
    type=_FOLDER,
    metavar="DIR",
    help="Also use this project's settings and dictionary.",
)
@json_option
@asynchronous
async def serve_command(
    descriptor_dir: Path | None,
    language: str | None,
    dictionary: Path | None,
    model: str | None,
    reports: Path | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Give editors writing checks. No text leaves this machine without --model."""
    if reports and not reports.absolute().parent.is_dir():
        raise UsageError(f"There is no folder for {reports}.")
    logging.basicConfig(format="%(message)s")
    endpoint = (descriptor_dir or default_descriptor().parent).absolute()
    stopped = asyncio.Event()
    projects = Projects(dictionary)
    project = projects.of(folder) if folder else projects.personal
    async with (
        aclosing(project.checker(model, language and language_tag(language))) as checker,
        serve(endpoint, checker, Settings(reports=reports)) as descriptor,
    ):
        with on_interrupt(stopped.set):
            if as_json:
                print_json({"descriptor": str(descriptor)})
            else:
                Terminal(sys.stdout).line(f"Editors can connect through {descriptor}")
            await stopped.wait()


@refine_command.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=_PATH)
@click.option("--fix", is_flag=True, help="Apply every finding that has one clear correction.")
@click.option("--safe", is_flag=True, help="With --fix or --diff, only the surest kinds.")
@click.option("--diff", is_flag=True, help="Print what --fix would change, and change nothing.")
@click.option("--interactive", "-i", is_flag=True, help="Ask about each finding.")
@click.option("--disable", multiple=True, metavar="RULE", help="Turn a rule off. Repeatable.")
@click.option("--explain", is_flag=True, help="Give the reason for each finding.")
@click.option(
    "--syntax",
    type=click.Choice(list(files.SYNTAXES), case_sensitive=False),
    help="Default: by the file's extension.",
)
@click.option("--encoding", default="utf-8-sig", metavar="NAME", help="Default: UTF-8.")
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
@click.option("--sarif", is_flag=True, help="Write only SARIF 2.1.0 to standard output.")
@json_option
@asynchronous
async def check_command(
    paths: tuple[Path, ...],
    fix: bool,
    safe: bool,
    diff: bool,
    interactive: bool,
    disable: tuple[str, ...],
    explain: bool,
    syntax: str | None,
    encoding: str,
    language: str | None,
    descriptor: Path | None,
    private: bool,
    dictionary: Path | None,
    model: str | None,
    folder: Path,
    sarif: bool,
    as_json: bool,
) -> int:
    """Check Markdown, LaTeX or plain text, in files and folders. `-` is standard input.

    Uses the running server, if there is one. Exits with 1 if findings remain or a file could not
    be checked, and with 2 if a file could not be read or written.
    """
    if (interactive or (fix and not diff)) and files.STANDARD_INPUT in paths:
        raise UsageError("Standard input cannot be fixed.", "Name a file, or use --diff.")
    if safe and not (fix or diff):
        raise UsageError("--safe limits what is fixed.", "Add --fix or --diff.")
    if sarif and (as_json or diff):
        raise UsageError("--sarif is a format of its own.", "Drop --json and --diff.")
    if interactive and diff:
        raise UsageError("--interactive shows each change already.", "Drop --diff.")
    is_private = private or bool(dictionary or model)
    if descriptor and is_private:
        raise UsageError("A running server has its own model and dictionary.", "Drop --descriptor.")
    options = Options(
        # `--fix --interactive` asks about everything, and `--safe` spares the surest questions.
        fix="safe" if safe else "clear" if (fix or diff) and not interactive else None,
        is_preview=diff,
        is_interactive=interactive,
        explain=explain,
        syntax=syntax,
        encoding=files.encoding_name(encoding),
        language=language and language_tag(language),
        model=model,
        server=None if is_private else find_server(descriptor),
        is_server_named=descriptor is not None,
    )
    output: Output = TextOutput(counts_fixes=fix or interactive)
    if sarif or as_json or diff:
        output = SarifOutput() if sarif else JsonOutput() if as_json else PatchOutput()
    projects = Projects(dictionary, [name for each in disable for name in each.split(",")])
    return await Batch(options, projects, output).run(folder, paths)

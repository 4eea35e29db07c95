"""`verify`, `seal` and `pull`."""

import sys
from pathlib import Path

import click

from moorage.app.home import find_home
from moorage.cli.commands.conform.output import STYLES, json_option, status_of
from moorage.cli.commands.conform.suites import facts_of
from moorage.cli.terminal import Terminal, print_json
from moorage.conformance.packages.checks import Verification, verify
from moorage.conformance.packages.history import changes_since, losses_since
from moorage.conformance.packages.layout import CONTRACT, MANIFEST, Digests
from moorage.conformance.packages.locate import contract_roots, contracts_folder
from moorage.conformance.packages.sealing import seal
from moorage.conformance.packages.upstream import PINS, pull
from moorage.core.errors import NotFoundError
from moorage.core.text import counted

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("verify")
@click.option(
    "--root",
    type=_FOLDER,
    metavar="DIR",
    help="A package, or a folder of NAME/VERSION packages (default: those of this kit).",
)
@click.option(
    "--since",
    metavar="REV",
    help="Also fail on what has been lost, and on normative files changed, since this commit.",
)
@json_option
def verify_command(root: Path | None, since: str | None, as_json: bool) -> None:
    """Check contract packages against their manifests, their schemas and the code, offline."""
    folder = root or contracts_folder()
    results = [verify(each, facts_of) for each in _packages(folder)]
    losses = [*losses_since(folder, since), *changes_since(folder, since)] if since else []
    passed = not losses and all(result.passed for result in results)
    if as_json:
        print_json({"passed": passed, "packages": results, "problems": losses})
    else:
        terminal = Terminal(sys.stdout)
        for result in results:
            _show(terminal, result)
        for loss in losses:
            terminal.line(loss, **STYLES["bad"])
    click.get_current_context().exit(status_of(passed))


@click.command("seal")
@click.option("--root", type=_FOLDER, metavar="DIR", required=True, help="The package.")
@click.option(
    "--retire", multiple=True, metavar="ID", help="Record that this vector was removed. Repeatable."
)
@json_option
def seal_command(root: Path, retire: tuple[str, ...], as_json: bool) -> None:
    """Write a package's manifest. Refuses to lose a vector or a capability that was sealed."""
    manifest = seal(root, retire)
    if as_json:
        print_json(manifest)
        return
    terminal = Terminal(sys.stdout)
    files = counted(len(manifest.files), "file")
    vectors = counted(sum(map(len, manifest.vectors.values())), "vector")
    terminal.line(f"Sealed {manifest.name} {manifest.version}: {files}, {vectors}.")
    _show_digests(terminal, manifest.digests)


@click.command("pull", epilog=f"NAME is one of: {', '.join(PINS)}.")
@click.argument(
    "name", shell_complete=lambda _, __, typed: [n for n in PINS if n.startswith(typed)]
)
@click.option("--from", "source", metavar="GIT_URL", help="A clone or mirror to fetch it from.")
@json_option
def pull_command(name: str, source: str | None, as_json: bool) -> None:
    """Fetch a protocol's upstream package at its pinned commit, and make it the default --root."""
    root = pull(find_home(), name, source)
    if as_json:
        print_json({"name": name, "commit": PINS[name].commit, "root": str(root)})
    else:
        Terminal(sys.stdout).line(f"{name} at {PINS[name].commit[:7]} is in {root}")


def _packages(folder: Path) -> list[Path]:
    def is_package(path: Path) -> bool:
        return (path / MANIFEST).exists() or (path / CONTRACT).exists()

    if is_package(folder):
        return [folder]
    for roots in (sorted(filter(Path.is_dir, folder.glob("*"))), contract_roots(folder)):
        if any(map(is_package, roots)):
            return roots
    raise NotFoundError(
        f"There is no contract package in {folder}.", f"Give --root a folder with a {MANIFEST}."
    )


def _show(terminal: Terminal, result: Verification) -> None:
    name = f"{result.name} {result.version}" if result.name else result.root
    if result.passed and result.digests:
        terminal.line(f"Verified {name}: {', '.join(result.checked)}.", **STYLES["good"])
        _show_digests(terminal, result.digests)
    else:
        terminal.line(f"{name} has {counted(len(result.problems), 'problem')}.", **STYLES["bad"])
    for problem in result.problems:
        terminal.line(f"  {problem}")
    if result.not_checked:
        unchecked = ", ".join(result.not_checked)
        terminal.line(f"  Not checked, with no code to compare: {unchecked}.", **STYLES["noted"])


def _show_digests(terminal: Terminal, digests: Digests) -> None:
    for name in Digests.__struct_fields__:
        terminal.line(f"  {name:<14}{getattr(digests, name)}")

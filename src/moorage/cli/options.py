"""The options that commands share, so that they read the same everywhere."""

import functools
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, get_args

import click
from msgspec import Struct
from msgspec.structs import replace

from moorage.app.home import find_home
from moorage.app.opening import open_workspace
from moorage.app.settings import load_settings
from moorage.cli import completion
from moorage.cli.flags import json_option
from moorage.cli.progress import ProgressDisplay
from moorage.core.results import Mode
from moorage.core.settings import Environment, Settings
from moorage.runtime.session import Session
from moorage.runtime.undoable import Undoable
from moorage.runtime.workspace import Workspace

_OPTIONS = {
    "folder": click.option(
        "-C",
        "folder",
        type=click.Path(path_type=Path, readable=False),
        default=".",
        metavar="DIR",
        shell_complete=click.Path(file_okay=False).shell_complete,
        help="The folder to work in (default: the current one).",
    ),
    "workspace_id": click.option(
        "--workspace", "workspace_id", metavar="ID", help="A workspace by its ID, in place of -C."
    ),
    "as_json": json_option,
    "mode": click.option(
        "--mode",
        type=click.Choice(get_args(Mode), case_sensitive=False),
        help="Which changes need approval (default: auto).",
    ),
    "model": click.option(
        "--model",
        metavar="MODEL",
        shell_complete=completion.models,
        help="openai:NAME, anthropic:NAME, ollama:NAME, nnrp:NAME, local or local:REPO_OR_FILE.",
    ),
    "sandbox": click.option(
        "--sandbox",
        metavar="NAME",
        shell_complete=completion.sandboxes,
        help="overlay or mirror (default: the best that works here).",
    ),
    "newest": click.option("--continue", "newest", is_flag=True, help="Use the newest session."),
    "session": click.option(
        "--session", metavar="ID", shell_complete=completion.sessions, help="Use this session."
    ),
}
_BRANCH = click.option(
    "--branch",
    "on_branch",
    metavar="NAME",
    shell_complete=completion.branches,
    help="Use this private version of the folder, which its first command creates.",
)
_ENVIRONMENT = {
    "passed_variables": click.option(
        "--env",
        "passed_variables",
        multiple=True,
        metavar="NAME",
        help="Pass this variable in. Also PREFIX* or NAME=VALUE. Repeatable.",
    ),
    "shown_paths": click.option(
        "--show",
        "shown_paths",
        multiple=True,
        type=click.Path(exists=True, readable=False),
        help="Show this file or folder to commands, read-only. Repeatable.",
    ),
    "publish": click.option(
        "--publish",
        multiple=True,
        metavar="PORT",
        help="Forward this port of your loopback in. Also HOST_PORT:PORT. Repeatable.",
    ),
}
_ALWAYS = ("folder", "workspace_id", "as_json")


class Options(Struct, frozen=True):
    folder: Path = Path()
    workspace_id: str | None = None
    as_json: bool = False
    mode: Mode | None = None
    model: str | None = None
    sandbox: str | None = None
    newest: bool = False
    session: str | None = None
    branch: str | None = None
    environment: Environment = Environment()

    @asynccontextmanager
    async def workspace(self) -> AsyncIterator[Workspace]:
        if self.newest and self.session:
            raise click.UsageError("Give either --continue or --session, not both.")
        with ProgressDisplay() as progress:
            async with open_workspace(
                self.folder,
                id=self.workspace_id,
                mode=self.mode,
                model=self.model,
                sandbox=self.sandbox,
                settings=self._user_settings(),
                on_progress=progress.show,
            ) as workspace:
                yield workspace

    def settings(self) -> Settings:
        """The user's, with these options as the defaults of everything that a server runs."""
        settings = self._user_settings()
        return replace(
            settings,
            mode=self.mode or settings.mode,
            model=self.model or settings.model,
            sandbox=self.sandbox or settings.sandbox,
        )

    async def chosen_session(self, workspace: Workspace) -> Session | None:
        if not (self.newest or self.session):
            return None
        session = await workspace.session(self.session, branch=self.branch)
        if self.branch not in (None, (await session.info()).branch):
            raise click.UsageError("That session is not on that branch, and a session cannot move.")
        return session

    async def chosen_or_new_session(self, workspace: Workspace, title: str = "") -> Session:
        chosen = await self.chosen_session(workspace)
        return chosen or await workspace.new_session(title=title, branch=self.branch)

    async def chosen_history(self, workspace: Workspace) -> Undoable:
        """The session's, or else the branch's, or else the folder's."""
        session = await self.chosen_session(workspace)
        return session or (workspace if self.branch is None else workspace.branch(self.branch))

    def _user_settings(self) -> Settings:
        settings = load_settings(find_home(), os.environ)
        return replace(settings, environment=settings.environment | self.environment)


def shared_options(
    *names: str, branch: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add `-C`, `--json` and the named options, and pass them as one first argument, `Options`.

    With no names, add them all, and if "as_json" is named, not even `-C`. The rest are still
    accepted, unlisted, so that a script can give every command the same flags. Not so `--branch`,
    since a command that ignored it would act on the folder. A command that has `--sandbox` runs
    commands, and so also gets `--env`, `--show` and `--publish`.
    """
    listed = names if "as_json" in names else (*_ALWAYS, *names)
    listed += (*_ENVIRONMENT,) if "sandbox" in names else ()

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def callback(**given: Any) -> Any:
            shared = {name: given.pop(name) for name in _OPTIONS}
            shared["environment"] = _environment(*(given.pop(name) for name in _ENVIRONMENT))
            return function(Options(**shared, branch=given.pop("on_branch", None)), **given)

        if branch:
            _BRANCH(callback)
        for name, option in reversed((_OPTIONS | _ENVIRONMENT).items()):
            option(callback)
            added: click.Option = vars(callback)["__click_params__"][-1]
            added.hidden = bool(names) and name not in listed
        return callback

    return decorate


def _environment(
    variables: tuple[str, ...], paths: tuple[str, ...], publish: tuple[str, ...]
) -> Environment:
    try:
        return Environment(variables, (*map(os.path.abspath, paths),), publish)
    except ValueError as error:
        raise click.UsageError(f"{error}.") from error

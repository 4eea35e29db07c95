"""One run of `refine check`: each file is read, checked, perhaps fixed, and reported."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext
from functools import partial
from pathlib import Path

from msgspec import Struct

from moorage.cli.proofreading import files
from moorage.cli.proofreading.findings import Draft
from moorage.cli.proofreading.fixing import fix
from moorage.cli.proofreading.folders import documents_in
from moorage.cli.proofreading.interactive import Interview
from moorage.cli.proofreading.local import LocalDraft
from moorage.cli.proofreading.output import Failure, Output, Result, patch_of
from moorage.cli.proofreading.projects import Project, Projects
from moorage.cli.proofreading.server import open_on_server
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal
from moorage.core.errors import ConflictError, UsageError
from moorage.core.text import counted
from moorage.protocols.refine.values import Syntax
from moorage.writing.checker import Checker
from moorage.writing.engine import Confidence


class Options(Struct, frozen=True, kw_only=True):
    fix: Confidence | None  # The least confidence of what is applied unasked.
    is_preview: bool
    is_interactive: bool
    explain: bool
    syntax: str | None
    encoding: str
    language: str | None
    model: str | None
    server: Path | None
    is_server_named: bool


class Batch:
    def __init__(self, options: Options, projects: Projects, output: Output) -> None:
        self._options = options
        self._projects = projects
        self._output = output
        self._errors = Terminal(sys.stderr)
        self._interview = Interview()
        self._checkers: dict[Project, Checker] = {}
        self._stack = AsyncExitStack()
        self._outcomes: list[Result | Failure] = []

    async def run(self, folder: Path, paths: Sequence[Path]) -> Status:
        # Bad settings stop the run here, before any file has been changed.
        planned = [
            (each, self._projects.of((folder / each).parent))
            for each in self._expanded(folder, paths)
        ]
        wanted = [
            (each, project) for each, project in planned if not project.excludes(folder / each)
        ]
        if excluded := len(planned) - len(wanted):
            self._errors.line(f"The settings exclude {counted(excluded, 'file')}.")
        async with self._stack:
            for project in {project for _, project in wanted if not self._server_for(project)}:
                checker = project.checker(self._options.model)
                self._checkers[project] = await self._stack.enter_async_context(aclosing(checker))
            for path, project in wanted:
                try:
                    result = await self._process(folder, path, project)
                except (UsageError, ConflictError) as error:
                    self._fail(path, error)
                else:
                    self._outcomes.append(result)
                    self._output.add(result)
        self._output.finish(self._outcomes)
        return max(map(_status, self._outcomes), default=Status.DONE)

    def _expanded(self, folder: Path, paths: Sequence[Path]) -> Iterator[Path]:
        seen = set()
        for given in paths:
            found = [given]
            if given != files.STANDARD_INPUT and os.path.isdir(folder / given):
                inside = documents_in(folder / given, folder, partial(self._fail, given))
                found = [given / each for each in inside]
                if not found:
                    self._errors.line(
                        f"{given} has no Markdown, LaTeX or .txt file that is not ignored."
                    )
            yield from (each for each in found if each not in seen)
            seen.update(found)

    async def _process(self, folder: Path, path: Path, project: Project) -> Result:
        options, name = self._options, str(path)
        file = files.read(path if path == files.STANDARD_INPUT else folder / path, options.encoding)
        async with self._open(project, file.text, files.syntax_of(path, options.syntax)) as draft:
            if options.is_preview:
                review = await draft.review(explain=options.explain)
                fixed = await fix(draft, options.fix or "clear")
                return Result(name, file.text, review, fixed, patch_of(name, file, draft.text))
            fixed = await fix(draft, options.fix) if options.fix else 0
            if options.is_interactive:
                fixed += await self._interview.go_through(
                    draft, name, project.dictionaries[-1], explain=options.explain
                )
            review = await draft.review(explain=options.explain)
        if draft.text != file.text:
            files.replace(file, draft.text)
        return Result(name, draft.text, review, fixed)

    def _open(
        self, project: Project, text: str, syntax: Syntax
    ) -> AbstractAsyncContextManager[Draft]:
        language = self._options.language
        if server := self._server_for(project):
            return open_on_server(server, project, text, syntax, language)
        return nullcontext(LocalDraft(self._checkers[project], text, syntax, language))

    def _server_for(self, project: Project) -> Path | None:
        """A server that merely happens to be running must not override a project's own words."""
        options = self._options
        needs_own = project.has_own_words or options.fix == "safe"
        return options.server if options.is_server_named or not needs_own else None

    def _fail(self, path: Path, error: Exception) -> None:
        self._errors.line(f"Error: {error}", fg="red")
        self._outcomes.append(Failure(str(path), str(error)))


def _status(outcome: Result | Failure) -> Status:
    if isinstance(outcome, Failure):
        return Status.USAGE
    gap = outcome.review.unchecked
    return Status.FAILED if outcome.review.findings or (gap and gap.is_everything) else Status.DONE

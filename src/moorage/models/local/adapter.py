"""The embedded model as a `ModelAdapter`."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from moorage.core.errors import ContextTooLongError, ModelError, UsageError
from moorage.core.extras import install_advice
from moorage.core.model import Finish, ModelAdapter, ModelEvent, ModelRequest, TextPiece, Usage
from moorage.core.progress import Progress, ProgressSink
from moorage.models.local.forms import Form, JsonForm, PlainForm
from moorage.models.local.shell_form import ShellForm
from moorage.models.local.source import DEFAULT_REPOSITORY, Repository, parse_source

if TYPE_CHECKING:
    from moorage.models.local.engine import Engine

_FIRST_WINDOW = 2048
_DEFAULT_WINDOW = 8192
_DEFAULT_OUTPUT_TOKENS = 1024
_SMALL_MODEL_NOTICE = (
    "Using the embedded model, which is small: it suits simple file tasks and makes mistakes. "
    "For a stronger one, set ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model ollama:NAME."
)


def create(
    model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> ModelAdapter:
    name = f"local:{model}" if model else "local"
    return LocalModel(name, parse_source(model), home / "models", environ, on_progress)


class LocalModel:
    def __init__(
        self,
        name: str,
        source: Path | Repository,
        models: Path,
        environ: Mapping[str, str],
        on_progress: ProgressSink,
    ) -> None:
        self.name = name
        self.context_window = _context_window(environ)
        self._source = source
        self._models = models
        self._environ = environ
        self._on_progress = on_progress
        self._engine: Engine | None = None
        self._path: Path | None = None
        self._busy = asyncio.Lock()

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        form: Form | None = _form_for(request)
        limit = min(request.max_output_tokens or _DEFAULT_OUTPUT_TOKENS, self.context_window // 2)
        usage, finish = Usage(), Finish("stop")
        while form is not None:
            async with self._busy, aclosing(self._generate(form, limit)) as events:
                async for event in events:
                    if isinstance(event, TextPiece) and (shown := form.feed(event.text)):
                        yield TextPiece(shown)
                    elif isinstance(event, Usage):
                        usage += event
                    elif isinstance(event, Finish):
                        finish = event
            if finish.reason != "stop":
                break
            for event in form.conclude():
                finish = finish if isinstance(event, TextPiece) else Finish("tool_calls")
                yield event
            form = form.second_try()
        yield replace(usage, cost=0.0)
        yield finish

    async def aclose(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            await engine.aclose()

    async def _generate(self, form: Form, limit: int) -> AsyncGenerator[ModelEvent, None]:
        """Start with a small context: the full one takes seconds and gigabytes to set up."""
        estimate = sum(len(message["content"]) for message in form.messages) // 3 + limit
        window = _FIRST_WINDOW if estimate <= _FIRST_WINDOW else self.context_window
        while True:
            engine = await self._engine_with(window)
            if isinstance(form, ShellForm):
                await engine.prime(form.opening)
            try:
                async with aclosing(
                    engine.generate(form.messages, limit, form.constraint)
                ) as reply:
                    async for event in reply:
                        yield event
                return
            except ContextTooLongError:
                if engine.window == self.context_window:
                    raise
                window = self.context_window

    async def _engine_with(self, window: int) -> "Engine":
        path = await self._model_file()
        if self._engine is not None and self._engine.window < window:
            await self.aclose()
        if self._engine is None:
            from moorage.models.local.engine import Engine

            self._engine = Engine(path, window, self._models / "prompts")
        try:
            await self._engine.ready()
        except ModelError:
            await self.aclose()
            raise
        return self._engine

    async def _model_file(self) -> Path:
        if self._path is None:
            _require_extra()
            if self._source == Repository(DEFAULT_REPOSITORY):
                self._on_progress(Progress(_SMALL_MODEL_NOTICE))
            if isinstance(self._source, Path):
                self._path = self._source
            else:
                from moorage.models.local.cache import fetch

                self._path = await fetch(
                    self._source, self._models, self._environ, self._on_progress
                )
        return self._path


def _form_for(request: ModelRequest) -> Form:
    if not request.tools:
        return PlainForm(request)
    if [tool.name for tool in request.tools] == ["bash"]:
        return ShellForm(request)
    return JsonForm(request)


def _require_extra() -> None:
    if not all(find_spec(package) for package in ("xllamacpp", "gguf")):
        raise ModelError(
            "The embedded model needs the `local` extra. To do without, pass --model or set a key.",
            install_advice("local"),
        )


def _context_window(environ: Mapping[str, str]) -> int:
    setting = environ.get("MOORAGE_LOCAL_CONTEXT", "").strip() or str(_DEFAULT_WINDOW)
    if not (setting.isdecimal() and len(setting) < 8 and int(setting) >= _FIRST_WINDOW):
        raise UsageError(
            f"MOORAGE_LOCAL_CONTEXT is not a number of tokens from {_FIRST_WINDOW} up.",
            "Set it to, say, 16384.",
        )
    return int(setting)

"""The embedded model as a `ModelAdapter`."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.core.errors import ModelError, UsageError
from moorage.core.model import Finish, ModelAdapter, ModelEvent, ModelRequest, TextPiece, Usage
from moorage.core.progress import Progress, ProgressSink
from moorage.models.local.forms import Form, JsonForm, PlainForm
from moorage.models.local.shell_form import ShellForm
from moorage.models.local.source import DEFAULT_REPOSITORY, Repository, parse_source

if TYPE_CHECKING:
    from moorage.models.local.engine import Engine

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
        self._starting = asyncio.Lock()

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        form: Form | None = _form_for(request)
        async with self._starting:
            engine = await self._start()
            if isinstance(form, ShellForm):
                await engine.prime(form.opening)
        limit = min(request.max_output_tokens or _DEFAULT_OUTPUT_TOKENS, self.context_window // 2)
        usage, finish = Usage(), Finish("stop")
        while form is not None:
            async with aclosing(engine.generate(form.messages, limit, form.constraint)) as events:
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
        yield usage
        yield finish

    async def aclose(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            await engine.aclose()

    async def _start(self) -> "Engine":
        if self._engine is None:
            _require_extra()
            from moorage.models.local.cache import fetch
            from moorage.models.local.engine import Engine

            if self._source == Repository(DEFAULT_REPOSITORY):
                self._on_progress(Progress(_SMALL_MODEL_NOTICE))
            path = self._source
            if isinstance(path, Repository):
                path = await fetch(path, self._models, self._environ, self._on_progress)
            self._engine = Engine(path, self.context_window, self._models / "prompts")
        try:
            await self._engine.ready()
        except ModelError:
            await self.aclose()
            raise
        return self._engine


def _form_for(request: ModelRequest) -> Form:
    if not request.tools:
        return PlainForm(request)
    if [tool.name for tool in request.tools] == ["bash"]:
        return ShellForm(request)
    return JsonForm(request)


def _require_extra() -> None:
    if not all(find_spec(package) for package in ("xllamacpp", "gguf")):
        raise ModelError(
            "The embedded model needs the 'local' extra, which is not installed.",
            "Run pip install 'moorage[local]', or choose another model with --model.",
        )


def _context_window(environ: Mapping[str, str]) -> int:
    setting = environ.get("MOORAGE_LOCAL_CONTEXT", "").strip() or str(_DEFAULT_WINDOW)
    if not (setting.isdecimal() and len(setting) < 8 and int(setting) >= 2048):
        raise UsageError(
            "MOORAGE_LOCAL_CONTEXT is not a number of tokens from 2048 up.",
            "Set it to, say, 16384.",
        )
    return int(setting)

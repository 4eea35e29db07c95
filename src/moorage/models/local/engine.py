"""llama.cpp, running in this process.

Its binding always starts a server. That one listens on a socket in a directory that only this
user can enter, and wants a random key. Requests go through it too, which makes them cancellable
without a thread of ours and lets a prompt's state be saved.
"""

import asyncio
import hashlib
import os
import secrets
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from pathlib import Path

import httpx2
import msgspec
import xllamacpp

from moorage.core.errors import ContextTooLongError, ModelError
from moorage.core.model import ModelEvent
from moorage.core.text import inert_line
from moorage.models.hosted.dialect import Json, ReportedError
from moorage.models.hosted.openai_stream import ChunkReader

_SOCKET_DIRECTORY_LIMIT = 70  # A socket's whole path must fit in 104 bytes.
_BATCH_TOKENS = 64  # Cancelling waits for the batch in hand.


class Engine:
    def __init__(self, model: Path, window: int, states: Path) -> None:
        """Start loading `model`. `states` is where the states of prompts are kept."""
        _check_gguf(model)
        self.window = window
        self._model = model
        self._version = model.stat().st_mtime_ns
        self._states = states
        self._primed = False
        with suppress(OSError):
            states.mkdir(parents=True, exist_ok=True)
        short = len(os.fsencode(tempfile.gettempdir())) < _SOCKET_DIRECTORY_LIMIT
        private = tempfile.mkdtemp(prefix="moorage-", dir=None if short else "/tmp")
        self._remove_socket = weakref.finalize(self, shutil.rmtree, private, ignore_errors=True)
        self.socket_path = f"{private}/m.sock"
        key = secrets.token_urlsafe()
        self._http = httpx2.AsyncClient(
            base_url="http://localhost",
            transport=httpx2.AsyncHTTPTransport(uds=self.socket_path, verify=False),
            # The server may close a connection after a stream without saying that it will.
            headers={"authorization": f"Bearer {key}", "connection": "close"},
            timeout=None,
            trust_env=False,
        )
        self._loaded: Future[None] = Future()
        self._loaded.set_running_or_notify_cancel()
        self._stop = threading.Event()
        self._stopped: Future[None] = Future()
        self._stopped.set_running_or_notify_cancel()
        parameters = _parameters(model, window, states, self.socket_path, key)
        threading.Thread(target=self._host, args=(parameters,), daemon=True).start()
        # Native threads must end before the interpreter does, even if nobody closed the adapter.
        self._shut_down = weakref.finalize(self, _shut_down, self._stop, self._stopped)

    def _host(self, parameters: xllamacpp.CommonParams) -> None:
        """Own the server, whose start and end both block, away from the event loop."""
        try:
            server = xllamacpp.Server(parameters)
        except Exception as error:
            reason = inert_line(" ".join(str(error).split()))[-300:]
            self._loaded.set_exception(
                ModelError(
                    f"Could not load {self._model}: {reason}.",
                    "Check that it is a whole GGUF chat model and that it fits in memory.",
                )
            )
        else:
            self._loaded.set_result(None)
            self._stop.wait()
            del server
        self._stopped.set_result(None)

    async def ready(self) -> None:
        await asyncio.wrap_future(self._loaded)

    async def aclose(self) -> None:
        await self._http.aclose()
        self._stop.set()
        await asyncio.wrap_future(self._stopped)
        self._shut_down()
        self._remove_socket()

    async def generate(
        self, messages: list[Json], limit: int, constraint: Json
    ) -> AsyncGenerator[ModelEvent, None]:
        """Stream the likeliest reply. What it shares with the last prompt is not read again."""
        body = {
            "messages": messages,
            "max_tokens": limit,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
            "cache_prompt": True,
            # Writing progress is how the server notices, mid-prompt, that its reader has gone.
            "return_progress": True,
            "chat_template_kwargs": {"enable_thinking": False},
            **constraint,
        }
        reader = ChunkReader("local")
        try:
            async with self._http.stream("POST", "/v1/chat/completions", json=body) as response:
                if not response.is_success:
                    raise ReportedError((await response.aread()).decode(errors="replace"))
                async for message in httpx2.EventSource(response):
                    for event in reader.feed(message.data):
                        yield event
        except (ReportedError, httpx2.HTTPError, msgspec.DecodeError) as error:
            raise _failure(str(error)) from None
        if not reader.complete:
            raise _failure("its reply was cut short")
        for event in reader.conclude():
            yield event

    async def prime(self, opening: list[Json]) -> None:
        """Have `opening` already read. That takes seconds, so its state is kept between runs."""
        if self._primed:
            return
        owner = _digest(os.fsencode(self._model).hex())
        name = f"{owner}-{_digest([self._version, xllamacpp.__version__, opening])}"
        saved = await asyncio.to_thread(_intact_state, self._states, name)
        if not (saved and await self._slot("restore", saved.name)):
            messages = [*opening, {"role": "user", "content": "."}]
            async with aclosing(self.generate(messages, 1, {})) as events:
                async for _ in events:
                    pass
            draft = self._states / f"{owner}-{secrets.token_hex(8)}.draft"
            with suppress(OSError):  # Without the file, the next run is only slower.
                for outdated in self._states.glob(f"{owner}-*"):
                    outdated.unlink()
                if await self._slot("save", draft.name):
                    checksum = await asyncio.to_thread(_checksum, draft)
                    draft.rename(self._states / f"{name}.{checksum}")
                draft.unlink(missing_ok=True)
        self._primed = True

    async def _slot(self, action: str, file: str) -> bool:
        try:
            response = await self._http.post(f"/slots/0?action={action}", json={"filename": file})
        except httpx2.HTTPError:
            return False
        return response.is_success


def _intact_state(states: Path, name: str) -> Path | None:
    """llama.cpp aborts the whole process on a damaged state, so each is named by its checksum."""
    with suppress(OSError):
        for path in states.glob(f"{name}.*"):
            if path.suffix == f".{_checksum(path)}":
                return path
    return None


def _checksum(path: Path) -> str:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"


def _shut_down(stop: threading.Event, stopped: Future[None]) -> None:
    stop.set()
    stopped.result()


def _parameters(
    model: Path, window: int, states: Path, socket_path: str, key: str
) -> xllamacpp.CommonParams:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(model)
    parameters.hostnames = [socket_path]
    parameters.api_keys = [key]
    parameters.ui = False
    parameters.verbosity = -1
    parameters.warmup = False
    parameters.fit_params = False  # A trial load, to size a context that is already chosen.
    parameters.n_ctx = window
    parameters.n_parallel = 1
    parameters.n_batch = parameters.n_ubatch = _BATCH_TOKENS
    parameters.n_threads_http = 2
    parameters.cache_ram_mib = 0
    parameters.slot_save_path = f"{states}/"
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = _thread_count()
    return parameters


def _thread_count() -> int:
    """Past a few, half of the processors are usually second threads of a core, and do not help."""
    affinity = getattr(os, "sched_getaffinity", None)
    processors = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(processors, max(4, processors // 2), 16)


def _check_gguf(model: Path) -> None:
    remedy = "Give the path of a GGUF file, or a repository as local:OWNER/NAME."
    try:
        with model.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{model} is not a GGUF file.", remedy)
    except OSError as error:
        raise ModelError(f"Could not read {model}: {error.strerror}.", remedy) from None


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


def _failure(report: str) -> ModelError:
    if "exceed_context_size" in report:
        return ContextTooLongError(
            "The conversation is too long for the embedded model.",
            "Start a new session, or choose a larger model with --model.",
        )
    return ModelError(
        f"The embedded model failed: {inert_line(report)[:300].rstrip('.')}.", "Try again."
    )

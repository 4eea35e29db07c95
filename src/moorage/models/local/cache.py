"""Models on disk: each is fetched once, by one process, and appears whole or not at all."""

import asyncio
import errno
import fcntl
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from urllib.parse import quote

from moorage.core.errors import ModelError
from moorage.core.progress import Progress, ProgressSink
from moorage.core.text import byte_size, listed
from moorage.models.local.hub import Hub, HubFile
from moorage.models.local.source import Repository

_PREFERRED_QUANTISATIONS = ("q4_k_m", "q5_k_m", "q8_0", "q4_0")
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)", re.IGNORECASE)
# Q8_0 takes 34 bytes for the 32 weights that took 64, and the vocabulary comes on top.
_CONVERTED_SHARE = 0.55


def directory_of(repository: Repository, models: Path) -> Path:
    # "v1" is the version of this layout, and of what conversion writes.
    return models / "v1" / quote(str(repository).replace("/", "--"), safe="")


def _entry_file(directory: Path) -> Path | None:
    return min(directory.glob("*.gguf"), default=None)


async def fetch(
    repository: Repository, models: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> Path:
    """Return the repository's GGUF file. Once it is on disk, the network is never used."""
    directory = directory_of(repository, models)
    try:
        while (found := _entry_file(directory)) is None:
            async with _locked(directory, on_progress):
                if _entry_file(directory) is None:
                    await _build(repository, directory, environ, on_progress)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _no_space(f"The disk that holds {models} is full.") from error
        raise ModelError(
            f"Could not store the model in {models}: {error.strerror or error}.",
            "Fix that, or set MOORAGE_HOME to another folder.",
        ) from error
    return found


@asynccontextmanager
async def _locked(directory: Path, on_progress: ProgressSink) -> AsyncIterator[None]:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "a") as lock:
        announced = False
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not announced:
                    on_progress(Progress("Waiting for another process to download this model."))
                announced = True
                await asyncio.sleep(0.1)
        yield


async def _build(
    repository: Repository, directory: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> None:
    if environ.get("HF_HUB_OFFLINE", "").strip().lower() in ("1", "true", "yes", "on"):
        raise ModelError(f"{repository} is not downloaded yet.", "Unset HF_HUB_OFFLINE, once.")
    work = Path(f"{directory}.partial")
    async with aclosing(Hub(repository.name, environ)) as hub:
        listing = await hub.files()
        ready = choose_gguf(repository, listing)
        weights = ready or _safetensors(repository, listing)
        small = [] if ready else [file for file in listing if file.path in _DESCRIPTIONS]
        paths = {file.path: work / file.local_name for file in (*small, *weights)}
        _tidy(work, keep=set(paths.values()))
        for file in small:
            await hub.download(file, paths[file.path], lambda size: None)
        if not ready:
            from moorage.models.local import convert, metadata  # numpy and gguf are slow to import.

            # Before the large download, so that an unsupported model costs nothing.
            description = metadata.describe(repository.name, paths)
        _announce(repository, weights, work, on_progress, converting=not ready)
        await _download(hub, weights, work, _Meter(f"Downloading {repository}", on_progress))

    staged = work / "staged"
    staged.mkdir()
    if ready:
        for file in ready:
            paths[file.path].rename(staged / f"{Path(file.path).stem}.gguf")
    else:
        meter = _Meter(f"Converting {repository}", on_progress)
        sources = [paths[file.path] for file in weights]
        for done, total in convert.to_gguf(description, sources, staged / "model-q8_0.gguf"):
            meter.show(done, total)
            await asyncio.sleep(0)  # Each step takes milliseconds, so cancelling is prompt.
    for path in staged.iterdir():
        await asyncio.to_thread(_sync, path)
    shutil.rmtree(directory, ignore_errors=True)
    staged.rename(directory)
    shutil.rmtree(work)


def choose_gguf(repository: Repository, listing: list[HubFile]) -> list[HubFile]:
    """The file to run, or all of its shards. Empty if the repository has no GGUF file."""
    models: dict[str, list[HubFile]] = {}
    for file in listing:
        if file.path.lower().endswith(".gguf") and "mmproj" not in file.path.lower():
            models.setdefault(_SHARD.sub("", file.path), []).append(file)
    by_size = sorted(models, key=lambda name: sum(file.size for file in models[name]))
    variant = _SHARD.sub("", repository.variant).lower()
    for wanted in (variant,) if variant else (*_PREFERRED_QUANTISATIONS, "gguf"):
        for name in by_size:
            if re.search(rf"(?<![a-z0-9]){re.escape(wanted)}(?!\w)", name.lower()):
                return models[name]
    if variant:
        raise ModelError(
            f"{repository.name} has no GGUF file that matches '{repository.variant}'.",
            f"It has {listed(by_size)}." if by_size else "Name the repository alone.",
        )
    return []


def _safetensors(repository: Repository, listing: list[HubFile]) -> list[HubFile]:
    found = [file for file in listing if re.fullmatch(r"model[\w-]*\.safetensors", file.path)]
    if not found:
        raise ModelError(
            f"{repository} has neither GGUF nor safetensors weights.", "Name a GGUF repository."
        )
    return found


def _tidy(work: Path, keep: set[Path]) -> None:
    work.mkdir(exist_ok=True)
    shutil.rmtree(work / "staged", ignore_errors=True)
    for path in set(work.iterdir()) - keep:
        path.unlink()


def _announce(
    repository: Repository,
    files: list[HubFile],
    work: Path,
    on_progress: ProgressSink,
    *,
    converting: bool,
) -> None:
    total = sum(file.size for file in files)
    starts = [work / file.local_name for file in files]
    present = sum(path.stat().st_size for path in starts if path.exists())
    converted = int(total * _CONVERTED_SHARE) if converting else 0
    needed, free = total - present + converted, shutil.disk_usage(work).free
    if needed > free:
        raise _no_space(
            f"{repository} needs {byte_size(needed)} in {work.parent}, "
            f"which has {byte_size(free)} free."
        )
    resumed = f", of which {byte_size(present)} is already here" if present else ""
    on_progress(
        Progress(
            f"Downloading {repository}, once: {byte_size(total)}{resumed}. "
            f"It will take about {byte_size(converted or total)} in {work.parent}. "
            "If you stop it, the next run continues."
        )
    )


class _Meter:
    """Passes on at most ten reports a second, and always the last."""

    def __init__(self, label: str, on_progress: ProgressSink) -> None:
        self._label = label
        self._on_progress = on_progress
        self._next_report = 0.0
        self._done = -1

    def show(self, done: int, total: int) -> None:
        if done != self._done and (done == total or time.monotonic() >= self._next_report):
            self._next_report = time.monotonic() + 0.1
            self._done = done
            self._on_progress(Progress(self._label, done, total))


async def _download(hub: Hub, files: list[HubFile], work: Path, meter: _Meter) -> None:
    total = sum(file.size for file in files)

    def after(earlier: int) -> Callable[[int], None]:
        return lambda size: meter.show(earlier + size, total)

    for index, file in enumerate(files):
        earlier = sum(done.size for done in files[:index])
        await hub.download(file, work / file.local_name, after(earlier))


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _no_space(cause: str) -> ModelError:
    return ModelError(cause, "Free some space and run the command again, or move MOORAGE_HOME.")

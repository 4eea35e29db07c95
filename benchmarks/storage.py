"""What the history stores for common changes, and the time and the memory of a large one.

Name some of appends, rename, npm and large to run only those. `npm` needs npm and its registry.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Figure, record, report

GIGABYTE = 10**9
PACKAGES = {"eslint": "9.17.0", "express": "4.21.2", "webpack": "5.97.1"}


class Place:
    """A folder with a history of its own."""

    def __init__(self, top: Path) -> None:
        self.folder, self._home = top / "folder", top / "home"
        self.folder.mkdir()
        self.run("true")
        self._empty = self._size()

    def run(self, command: str) -> tuple[float, float]:
        """The seconds and the peak megabytes of a whole `moorage exec`."""
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "moorage", "exec", "--mode", "trust", command],
            cwd=self.folder,
            env=os.environ | {"MOORAGE_HOME": str(self._home)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"`{command}` failed: {said[-1000:]}")
        return time.perf_counter() - began, usage.ru_maxrss / 1e3

    @property
    def stored(self) -> int:
        return self._size() - self._empty

    def _size(self) -> int:
        [workspace] = (self._home / "workspaces").iterdir()
        return sum(size_of(part) for part in workspace.iterdir() if part.name != "scratch")


def size_of(path: Path) -> int:
    """The bytes of the files, without what the filesystem adds."""
    return sum(each.lstat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def random_file(path: Path, size: int) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(size // 10**6))
        os.fsync(file.fileno())


def appends(place: Place) -> None:
    random_file(place.folder / "data", 2 * 10**6)
    for number in range(50):
        place.run(f"echo line {number} >>data")
    record(Figure("stored for 50 appends to 2 MB", place.stored / 1e6, 6, "MB"))


def rename(place: Place) -> None:
    random_file(place.folder / "Video" / "film", GIGABYTE)
    place.run("mv Video Movies")
    record(Figure("stored for renaming 1 GB", place.stored / 1e6, 1, "MB"))


def npm(place: Place) -> None:
    """The packages are fetched first, to a cache in the folder, so the command needs no network."""
    (place.folder / "package.json").write_text(json.dumps({"dependencies": PACKAGES}))
    install = "npm install --cache .npm --no-audit --no-fund --ignore-scripts"
    fetch = [*install.split(), "--omit-lockfile-registry-resolved=false"]
    subprocess.run(fetch, cwd=place.folder, check=True, capture_output=True)
    shutil.rmtree(modules := place.folder / "node_modules")
    place.run(f"{install} --offline --logs-max 0")
    stored, size = place.stored, size_of(modules)
    figure = Figure("stored for npm install / node_modules", stored / size, 0.5)
    record(figure, f"{stored / 1e6:.1f} MB / {size / 1e6:.1f} MB")


def large(place: Place) -> None:
    """The first append has to store the whole file, and the second only its end."""
    random_file(place.folder / "data", GIGABYTE)
    copies, runs = [copy_time(place.folder / "data")], []
    for _ in range(2):
        runs.append(place.run("echo line >>data"))
        copies.append(copy_time(place.folder / "data"))
    for name, (seconds, _) in zip(("first", "second"), runs, strict=True):
        report(f"{name} append to 1 GB / synced cp", seconds, statistics.median(copies), 4)
    record(Figure("peak memory of an append to 1 GB", max(m for _, m in runs), 200, "MB"))


def copy_time(file: Path) -> float:
    os.sync()
    began, copy = time.perf_counter(), file.parent.with_name("copy")
    subprocess.run(["cp", "--reflink=never", file, copy], check=True)
    subprocess.run(["sync", copy], check=True)
    seconds = time.perf_counter() - began
    copy.unlink()
    os.sync()
    return seconds


def main(names: list[str]) -> None:
    for work in (appends, rename, npm, large):
        if work.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as top:
                work(Place(Path(top)))


if __name__ == "__main__":
    main(sys.argv[1:])

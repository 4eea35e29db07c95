"""How soon the page opens a long session, and how it answers while showing a huge change."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.measure import report
from moorage.core import events
from moorage.core.store import Commit
from moorage.store.sqlite.catalog import SqliteCatalog
from tests.support.browser import DESKTOP, chromium, session_link
from tests.support.server import Server

ROUNDS = 9
TURN_EVENTS = 33

# From an action until the frame that first shows `selector`, by the page's own clock.
_UNTIL_SHOWN = """async ([action, selector]) => {
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const began = action ? performance.now() : 0;
    const filter = document.querySelector("[type=search]");
    const type = (text) => Object.assign(filter, { value: text }).dispatchEvent(new Event("input"));
    ({
        back: () => history.back(),
        review: () => document.querySelector(".review-button").click(),
        filter: () => type("d2/file-42"),
    })[action]?.();
    do await frame(); while (!document.querySelector(selector));
    return (performance.now() - began) / 1000;
}"""
_STEPS = {
    "Open the review, with a diff": ("review", ".selected .line"),
    "Filter by path": ("filter", "[data-path$='/file-42'] .line"),
}


def turn_events(name: str) -> Iterator[events.EventData]:
    words = [f"word **{number}** " for number in range(20)]
    lines = [f"line {number} of the output\n" for number in range(8)]
    yield events.TurnStarted("agent", f"Task {name}", "auto")
    yield events.CommandStarted(name, "make test")
    yield from (events.OutputDelta(name, "stdout", line) for line in lines)
    yield events.CommandFinished(name, "exited", 0, "unchanged", "".join(lines), seconds=0.1)
    yield from map(events.TextDelta, words)
    yield events.TextCompleted("".join(words))
    yield events.TurnCompleted()


async def store_sessions(home: Path, folder: Path, sizes: dict[str, int]) -> None:
    store = await SqliteCatalog(home).attach(folder)
    await store.try_lease()
    for session, size in sizes.items():
        await store.commit(Commit(session, None, [events.SessionStarted("auto")]))
        for number in range(size // TURN_EVENTS):
            turn = f"{session}-{number}"
            await store.commit(Commit(session, turn, list(turn_events(turn))))
    await store.close()


def medians(names: list[str], measure: Callable[[str], list[float]]) -> list[list[float]]:
    """For each name, the median of each thing that `measure` times. The names take turns."""
    rounds = [[measure(name) for name in names] for _ in range(ROUNDS)]
    return [
        [statistics.median(times) for times in zip(*samples, strict=True)]
        for samples in zip(*rounds, strict=True)
    ]


def load(page: Page, link: str, selector: str) -> float:
    page.goto("about:blank")
    page.goto(link, wait_until="commit")
    return float(page.evaluate(_UNTIL_SHOWN, [None, selector]))


def opening(page: Page, server: Server) -> None:
    def measure(name: str) -> list[float]:
        link = session_link(server, f"{server.workspace}/sessions/{name}")
        loaded = load(page, link, shown)
        page.get_by_role("link", name="New session").click()
        page.locator(".welcome").wait_for()
        return [loaded, page.evaluate(_UNTIL_SHOWN, ["back", shown])]

    shown = ".session:has(.turn) .item:last-child .reply"
    long, short = medians(["long", "short"], measure)
    report("Load the page on 10,000 events / 100", long[0], short[0], 3)
    report("Go to that session, in an open page", long[1], short[1], 3)


def reviewing(page: Page, server: Server) -> None:
    def pending(count: int) -> str:
        session = server.new_session(mode="ask")
        each = r"printf '%s\n' $n-{1..20} >d$((n % 10))/file-$n"
        make = f"mkdir d{{0..9}}; for n in $(seq {count}); do {each}; done"
        turn = server.post(f"{session}/turns", kind="exec", input=make)["id"]
        while server.get(f"{server.workspace}/turns/{turn}")["state"] == "running":
            time.sleep(0.1)
        return session_link(server, session)

    def measure(link: str) -> list[float]:
        opened = load(page, link, ".review-button")
        return [opened, *(page.evaluate(_UNTIL_SHOWN, list(step)) for step in _STEPS.values())]

    large, small = medians([pending(5000), pending(50)], measure)
    report("Load the page on 5,000 pending files / 50", large[0], small[0], 3)
    for name, subject, baseline in zip(_STEPS, large[1:], small[1:], strict=True):
        report(name, subject, baseline, 3)


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        home, folder = Path(top, "home"), Path(top, "folder")
        folder.mkdir()
        os.environ["MOORAGE_HOME"] = str(home)
        asyncio.run(store_sessions(home, folder, {"short": 100, "long": 10_000}))
        with Server(folder) as server, chromium() as browser:
            page = browser.new_page(**DESKTOP)
            page.goto(server.endpoints["page"])
            page.get_by_label("Message").wait_for()
            opening(page, server)
            reviewing(page, server)


if __name__ == "__main__":
    main()

"""How soon the page opens the review of a huge branch, and of a huge file."""

import os
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.measure import Figure, record, report
from tests.support.browser import DESKTOP, chromium
from tests.support.server import Server

ROUNDS = 7
LINE = "value_& = compute(&, 'some argument', another_argument)"
# For each branch, the command that makes its changes.
BRANCHES = {
    "few-files": "mkdir d{0..9}; for n in {1..20}; do echo $n-{1..9} >d$((n % 10))/$n.py; done",
    "many-files": "mkdir d{0..9}; for n in {1..20000}; do echo $n-{1..9} >d$((n % 10))/$n.py; done",
    "short-new": f'seq 100 | sed "s/.*/{LINE}/" >new.py',
    "long-new": f'seq 50000 | sed "s/.*/{LINE}/" >new.py',
    "short-edit": "sed -i '0~10s/some/other/' short.py",
    "long-edit": "sed -i '0~10s/some/other/' long.py",
}
PAIRS = {
    "a branch of 20,000 files / 20": ("many-files", "few-files"),
    "a new file of 50,000 lines / 100": ("long-new", "short-new"),
    "edits all over 50,000 lines / 100": ("long-edit", "short-edit"),
}

# From the click until the frame that shows the first diff, by the page's own clock.
_UNTIL_SHOWN = """async (button) => {
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const began = performance.now();
    button.click();
    do await frame(); while (!document.querySelector(".selected .line"));
    return (performance.now() - began) / 1000;
}"""


def opening(page: Page, branch: str) -> float:
    """In a freshly loaded list of the branches."""
    page.reload()
    button = page.get_by_role("listitem", name=branch).get_by_role("button", name="Review")
    return float(button.evaluate(_UNTIL_SHOWN))


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "folder")).mkdir()
        os.environ["MOORAGE_HOME"] = str(Path(top, "home"))
        for name, count in (("short.py", 100), ("long.py", 50_000)):
            lines = (LINE.replace("&", str(number)) + "\n" for number in range(count))
            (folder / name).write_text("".join(lines))
        with Server(folder) as server, chromium() as browser:
            for branch, command in BRANCHES.items():
                server.run(server.new_session(branch=branch), command)
            # The list is what first arranges each branch's changes, so its cost is given too.
            listed = server.http.get(f"{server.workspace}/activity").raise_for_status().elapsed
            record(Figure("List those branches the first time", listed.total_seconds(), unit="s"))
            page = browser.new_page(**DESKTOP)
            page.goto(server.endpoints["page"])
            page.get_by_role("link", name="Branches").click()
            rounds = [{name: opening(page, name) for name in BRANCHES} for _ in range(ROUNDS)]
    for title, names in PAIRS.items():
        large, small = (statistics.median(times[name] for times in rounds) for name in names)
        report(f"Review {title}", large, small, 3)


if __name__ == "__main__":
    main()

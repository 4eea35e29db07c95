"""Random shell commands on a small tree, and a way to tell which of them wrote each file."""

import os
import subprocess
from bisect import bisect_left

from hypothesis import strategies as st

from tests.support.trees import snapshot

START = r"""
mkdir -p d/d e 'a b'; echo 1 >f; echo 2 >d/f; echo 3 >d/d/f; : >d/$'\xff'; ln -s d/f l; ln -s d k
seq 30000 >d/big; chmod 750 d/d
"""

names = st.sampled_from(["d", "e", "f", "l", "k", "'a b'", r"$'\xff'", r"$'n\nl'", "é"])
paths = st.lists(names, min_size=1, max_size=3).map(lambda parts: "./" + "/".join(parts))
# Every mode lets the owner in, since the host's root could otherwise do more than the sandbox's.
actions = st.one_of(
    st.builds(template.format, paths, paths)
    for template in (
        "echo one >{}",
        "echo more >>{}",
        ": >{}",
        ": >>{}",
        "mkdir -p {}",
        "rm -rf {}",
        "rm -rf {0} && mkdir {0}",
        "rmdir {}",
        "mv -T {} {}",
        "mv {} {}",
        "perl -e 'rename $ARGV[0], $ARGV[1] or exit 1' {} {}",
        "cp -RPT {} {}",
        "ln -sfn {} {}",
        "chmod 700 {}",
        "chmod 755 {}",
        "sed -i s/1/2/ {}",
        "touch -c {}",
        "touch -c -d @1000 {}",
        "cp -pPT {} {}",
    )
)
# Printing a file's time between the actions shows which of them each file's time is from.
TICK = '; code=$?; : >"$tick"; stat -c %.9Y "$tick"; sleep 0.011'
commands = st.lists(actions, min_size=1, max_size=4).map(
    lambda chosen: (
        f'tick=$(mktemp){TICK}; {"; ".join(each + TICK for each in chosen)}; rm "$tick"; exit $code'
    )
)


def ages(folder, ticks):
    """For each file and link, how many ticks came before its time. `None` is long ago."""
    times = {
        path: os.lstat(os.fsencode(folder) + b"/" + path).st_mtime_ns
        for path, (mode, _) in snapshot(folder).items()
        if not mode.startswith("d")
    }
    return {path: bisect_left(ticks, ns) if ns > 10**13 else None for path, ns in times.items()}


def ticks_in(output):
    return [int(line.replace(".", "")) for line in output.split()]


def plain_bash(command, folder):
    return subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, check=False)

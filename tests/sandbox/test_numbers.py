"""The table of system calls, against the kernel's headers where they are installed."""

import re
from pathlib import Path

import pytest

from moorage.sandbox.native.numbers import _NUMBERS

FIRST_COMMON = 424


@pytest.mark.parametrize(
    ("column", "header"), [(0, "x86_64-linux-gnu/asm/unistd_64.h"), (1, "asm-generic/unistd.h")]
)
def test_the_numbers_are_the_kernels(column, header):
    if not (path := Path("/usr/include", header)).exists():
        pytest.skip(f"{path} is not installed")
    defined = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())
    theirs = {name: int(number) for name, number in defined}
    for name, numbers in _NUMBERS.items():
        if name in theirs or numbers[column] < FIRST_COMMON:  # Headers may predate a newer call.
            assert numbers[column] == theirs.get(name, -1), name

import re
from pathlib import Path

import pytest

from scripts import public_surface
from scripts.public_surface import breaks


def test_nothing_that_was_public_is_gone():
    names = {name for name, _ in public_surface.pinned()}
    assert {"moorage.Session.bash", "moorage run", "GET /v1/workspaces"} <= names
    assert public_surface.broken_pins(public_surface.present()) == []


def test_the_manual_lists_the_public_modules():
    text = (Path(__file__).parents[2] / "docs/python.md").read_text()
    table = text.partition("## What is public")[2].partition("\n## ")[0]
    listed = set()
    for module, inner in re.findall(r"^\| `([\w.]+)(?:\.\*)?`(.*?)\|", table, re.MULTILINE):
        listed |= {module, *(f"{module}.{name}" for name in re.findall(r"`\.(\w+[\w.]*)`", inner))}
    assert listed - {"moorage.core"} == set(public_surface.MODULES)


def facts(source):
    exec(source, namespace := {"__name__": "moorage.sample"})
    return dict(public_surface._value_facts("f", namespace["f"]))


@pytest.mark.parametrize(
    ("later", "problems"),
    [
        ("def f(a, b=1, d=2, *, c=0, e=3): ...", []),
        ("def f(a=0, b=1, c=0): ...", []),
        ("def f(a, *, c=0): ...", ["f lost 2:b"]),
        ("def f(a, b=1, *, see=0): ...", ["f lost c"]),
        ("def f(a, d=2, b=1, *, c=0): ...", ["f lost 2:b"]),
        ("def f(a, b, *, c=0): ...", ["f now needs b"]),
        ("async def f(a, b=1, *, c=0): ...", ["f lost (call)"]),
    ],
)
def test_adding_passes_and_the_rest_fails(later, problems):
    assert breaks(facts("def f(a, b=1, *, c=0): ..."), facts(later)) == problems


def test_a_lost_method_or_attribute_is_noticed():
    earlier = facts("class f:\n  size: int\n  def go(self): ...")
    assert breaks(earlier, facts("class f:\n  def run(self): ...")) == [
        "f.go is gone",
        "f lost .size",
    ]

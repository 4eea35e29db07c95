"""Add the present public surface to the pin, refusing to lose any of it.

A line of the pin is a name, then what a caller may use with it. A word that begins with `!` is
something that the caller must give, so those may go, but no new one may come.
"""

import argparse
import enum
import inspect
import re
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

import click

from scripts.command_tree import commands
from tests.support.server import Server

PIN = Path(__file__).resolve().parent.parent / "tests/released/surface.txt"

# docs/python.md lists these too, which a test checks.
MODULES = [
    "moorage",
    "moorage.conformance",
    "moorage.conformance.harness",
    "moorage.conformance.harness.connector",
    "moorage.connectors",
    "moorage.core.blobs",
    "moorage.core.branching",
    "moorage.core.catalog",
    "moorage.core.effects",
    "moorage.core.errors",
    "moorage.core.events",
    "moorage.core.git_index",
    "moorage.core.git_paths",
    "moorage.core.maintenance",
    "moorage.core.model",
    "moorage.core.omissions",
    "moorage.core.progress",
    "moorage.core.records",
    "moorage.core.results",
    "moorage.core.retention",
    "moorage.core.sandbox",
    "moorage.core.store",
    "moorage.models",
    "moorage.protocols.nnrp",
    "moorage.protocols.nnrp.openai",
    "moorage.protocols.nnrp.raw",
    "moorage.protocols.nnrp.state",
    "moorage.protocols.nnrp.wire",
    "moorage.protocols.refine",
    "moorage.protocols.refine.messages",
    "moorage.protocols.ripdock",
    "moorage.protocols.ripdock.messages",
]
# A program is handed these, so their members are public, but not their homes or constructors.
HANDED = {
    "Workspace.files": "moorage.runtime.files:Files",
    "Workspace.maintenance": "moorage.runtime.maintenance:Maintenance",
    "Workspace.connectors": "moorage.runtime.egress.connectors.access:Connectors",
    "Workspace.diff()": "moorage.runtime.diffs:FileDiff",
    "Session.jobs()": "moorage.runtime.transaction.jobs:JobInfo",
}
_ONLY_MEMBERS = {"moorage.Workspace.connectors": ("attach", "attachments", "detach")}
_NOT_CONSTRUCTED = {
    "moorage.Workspace",
    "moorage.Session",
    "moorage.Turn",
    "moorage.conformance.Probe",
    "moorage.conformance.Process",
    "moorage.connectors.Context",
    *(
        f"moorage.protocols.nnrp.{name}"
        for name in ("Client", "Operation", "Request", "Server", "ServerSession", "Session")
    ),
    *(f"moorage.{name}" for name in HANDED),
}

Surface = dict[str, list[str]]
Facts = Iterator[tuple[str, list[str]]]


def python_facts() -> Facts:
    for name in MODULES:
        module = import_module(name)
        for member in _exported(module):
            yield from _value_facts(f"{name}.{member}", getattr(module, member))
    for name, home in HANDED.items():
        module_name, _, member = home.partition(":")
        yield from _value_facts(f"moorage.{name}", getattr(import_module(module_name), member))


def _exported(module: ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return list(module.__all__)
    defined = r"^(?:class |def |async def |(?=\w+ ?[:=]))([A-Za-z]\w+)"
    found = re.findall(defined, inspect.getsource(module), re.MULTILINE)
    return [name for name in found if hasattr(module, name)]


def _value_facts(name: str, value: Any) -> Facts:
    if not inspect.isclass(value):
        choices = get_args(value) if get_origin(value) is Literal else ()
        words = [f"={choice}".replace(" ", "_") for choice in choices]
        yield name, _call_words(value) if inspect.isfunction(value) else words
        return
    ours = [kind for kind in value.__mro__ if kind.__module__.startswith("moorage")]
    members: dict[str, Any] = {}
    for kind in reversed(ours):
        members |= dict.fromkeys([*inspect.get_annotations(kind), *_assigned(kind)]) | vars(kind)
    words = []
    if issubclass(value, enum.Enum):
        words += [f"{each.name}={each.value}" for each in value]
    elif issubclass(value, BaseException):
        words += [f"is:{kind.__name__}" for kind in ours[1:]]
        words += [f"code={value.code}"] if isinstance(getattr(value, "code", 0), str) else []
        words += (
            _parameter_words(inspect.signature(value.__init__)) if "__init__" in members else []
        )
    elif ours and name not in _NOT_CONSTRUCTED and not getattr(value, "_is_protocol", False):
        words += _parameter_words(inspect.signature(value))
    for member in sorted(_ONLY_MEMBERS.get(name, members)):
        if member.startswith("_") or member in getattr(value, "__members__", ()):
            continue
        found = getattr(members[member], "__func__", members[member])
        if inspect.isfunction(found):
            yield f"{name}.{member}", _call_words(found)
        else:
            words.append(f".{member}")
    yield name, words


def _assigned(kind: type) -> list[str]:
    start = vars(kind).get("__init__")
    if not inspect.isfunction(start) or "moorage" not in Path(start.__code__.co_filename).parts:
        return []  # It was written by `dataclass` or `Protocol`.
    return re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(start))


def _call_words(function: Any) -> list[str]:
    inner = inspect.unwrap(function)
    if inspect.isasyncgenfunction(inner):
        kind = "(async-for)" if inner is function else "(async-with)"
    else:
        kind = "(await)" if inspect.iscoroutinefunction(inner) else "(call)"
    return [kind, *_parameter_words(inspect.signature(function))]


def _parameter_words(signature: inspect.Signature) -> list[str]:
    words = []
    given = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    for place, each in enumerate(given, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            words.append("*" if each.kind is each.VAR_POSITIONAL else "**")
            continue
        words.append(each.name if each.kind is each.KEYWORD_ONLY else f"{place}:{each.name}")
        words += [f"!{each.name}"] * (each.default is each.empty)
    return words


def command_facts() -> Facts:
    for context in commands():
        words, place = [], 0
        for parameter in context.command.params:
            if isinstance(parameter, click.Option):
                names = [*parameter.opts, *parameter.secondary_opts]
                words += [name + "=" * (not parameter.is_flag) for name in names]
            else:
                names = [f"argument{(place := place + 1)}"]
                words += names + [f"{names[0]}..."] * (parameter.nargs == -1)
            words += [f"{names[0]}={choice}" for choice in getattr(parameter.type, "choices", ())]
            words += [f"!{names[0]}"] * parameter.required
        yield context.command_path, words


def route_facts() -> Facts:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "folder")).mkdir()
        with Server(folder, environ={"MOORAGE_HOME": f"{scratch}/home"}) as server:
            document = server.get("/openapi.json")
            yield "serve --json", list(server.endpoints)
            for path in ("/", "/sign-in"):
                yield f"GET {path}", [str(server.http.get(path).status_code)]

    def shape(message: dict[str, Any]) -> dict[str, Any]:
        schema = message.get("content", {}).get("application/json", {}).get("schema", {})
        schema = schema.get("items", schema)
        return document["components"]["schemas"].get(schema.get("$ref", "").split("/")[-1], schema)

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            words = []
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    word = f"{each['in']}.{each['name']}"
                    words += [word, f"!{word}"] if each.get("required") else [word]
            body = shape(operation.get("requestBody", {}))
            words += [f"body.{name}" for name in body.get("properties", ())]
            words += [f"!body.{name}" for name in body.get("required", ())]
            for status, reply in operation["responses"].items():
                if status.startswith("2"):
                    words += [status, *(f"reply.{n}" for n in shape(reply).get("properties", ()))]
            yield f"{method.upper()} {path}", words


def present() -> Surface:
    return dict([*python_facts(), *command_facts(), *route_facts()])


def pinned() -> list[tuple[str, list[str]]]:
    """Lines are only ever added, so a name that has gained a word is on several."""
    lines = (line.partition(" |") for line in PIN.read_text().splitlines())
    return [(name, words.split()) for name, _, words in lines]


def broken_pins(surface: Surface) -> list[str]:
    return [problem for name, words in pinned() for problem in breaks({name: words}, surface)]


def breaks(old: Surface, new: Surface) -> list[str]:
    """What would stop a program that was written for `old`."""
    found = [f"{name} is gone" for name in old if name not in new]
    for name in sorted(old.keys() & new.keys()):
        was, now = old[name], new[name]
        offered = {*now, *(re.sub(r"^\d+:", "", word) for word in now)}
        found += [f"{name} lost {word}" for word in was if word[0] != "!" and word not in offered]
        found += [f"{name} now needs {w[1:]}" for w in now if w[0] == "!" and w not in was]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/pin-surface", description=__doc__)
    parser.add_argument("--unreleased", action="store_true", help="what is lost was never released")
    options, surface = parser.parse_args(), present()
    if (lost := broken_pins(surface)) and not options.unreleased:
        sys.exit("\n".join([*lost, "Put that back. If no release had it, pass --unreleased."]))
    kept = [(name, words) for name, words in pinned() if not breaks({name: words}, surface)]
    added = [fact for fact in sorted(surface.items()) if fact not in kept]
    lines = (f"{name} | {' '.join(words)}".rstrip(" |") for name, words in [*kept, *added])
    PIN.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

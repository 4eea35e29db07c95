"""Mechanical changes to a source file: mutmut's operators, and the deletion of one statement."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

import moorage

SOURCE = Path(moorage.__file__).parent

# Dropping an argument nearly always gives a crash, which would flatter the kit. The other two
# repeat `string.wrap`.
_LEFT_OUT = ("argument.removal", "string.lower", "string.upper")


class Mutant(NamedTuple):
    file: str
    line: int
    module: cst.Module
    old: cst.CSTNode
    new: cst.CSTNode

    @property
    def source(self) -> str:
        return self.module.deep_replace(self.old, self.new).code

    @property
    def change(self) -> str:
        old, new = (" ".join(self.module.code_for_node(n).split()) for n in (self.old, self.new))
        return f"{old} => {new}"

    @property
    def id(self) -> str:
        digest = hashlib.sha256(self.change.encode()).hexdigest()[:6]
        return f"{self.file}:{self.line}:{digest}"


def mutants_of(path: Path) -> Iterator[Mutant]:
    wrapper = MetadataWrapper(cst.parse_module(path.read_text()))
    places, file = wrapper.resolve(PositionProvider), path.relative_to(SOURCE).as_posix()
    for node in _nodes(wrapper.module):
        for new in _changes(node):
            yield Mutant(file, places[node].start.line, wrapper.module, node, new)


def _nodes(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """All but the signatures' types, the imports and the prose, none of which is behaviour."""
    is_prose = isinstance(node, cst.BaseString) and " " in cst.Module([]).code_for_node(node)
    if is_prose or isinstance(node, cst.Import | cst.ImportFrom):
        return
    yield node
    for child in node.children:
        # A field's annotation is kept, since layouts and limits are declared there.
        if not isinstance(child, cst.Annotation) or isinstance(node, cst.AnnAssign):
            yield from _nodes(child)


def _changes(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for kind, name, operator in mutation_operators:
        if isinstance(node, kind) and name not in _LEFT_OUT:
            yield from operator(node)
    is_effect = isinstance(node, cst.Expr) and isinstance(node.value, cst.Call | cst.Await)
    if is_effect or isinstance(node, cst.Raise):
        yield cst.Pass()

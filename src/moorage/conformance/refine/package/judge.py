"""The verdict on a value by the package's own schemas, and by the rules that no schema states."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from moorage.conformance.refine.package.reading import PackageError, read
from moorage.conformance.refine.package.schemas import SchemaError, Schemas
from moorage.protocols.refine import portable
from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.frames import FrameBuffer, load_object

_MAX_SOURCE_BYTES = 1_048_576


def _end(span: Any) -> int:
    return int(span["location"] + span["length"])


def _repeats(items: list[Any], member: str) -> bool:
    return len({item[member] for item in items}) != len(items)


def _has_bad_edits(request: Any) -> bool:
    edits = request["edits"]
    return any(edit["expectedText"] == edit["replacement"] for edit in edits) or any(
        later["location"] >= earlier["location"] or _end(later) > earlier["location"]
        for earlier, later in pairwise(edit["range"] for edit in edits)
    )


# By the definition that a value matches: the error's name, and whether the value has it.
_MEANING: Mapping[str, tuple[str, Callable[[Any], object]]] = {
    "utf16Range": ("range-overflow", lambda span: _end(span) > portable.MAX_INTEGER),
    "nonEmptyUTF16Range": ("range-overflow", lambda span: _end(span) > portable.MAX_INTEGER),
    "sourceSnapshot": (
        "source-byte-limit",
        lambda source: len(source["text"].encode()) > _MAX_SOURCE_BYTES,
    ),
    "documentSnapshot": ("duplicate-source-id", lambda it: _repeats(it["sources"], "sourceId")),
    "writingAttention": (
        "visible-range",
        lambda it: any(_end(a) > b["location"] for a, b in pairwise(it["visibleRanges"])),
    ),
    "hostApplyRequest": ("apply-edits", _has_bad_edits),
    "progress": ("progress-order", lambda it: it["completedUnitCount"] > it["totalUnitCount"]),
    # Only a registered capability may be activated, and the 1.0 registry is empty.
    "welcome": ("unpublished-capability", lambda welcome: welcome["capabilities"]),
    "capability-registry.schema.json": (
        "duplicate-capability-id",
        lambda it: _repeats(it["capabilities"], "id"),
    ),
}


def parse(data: bytes, is_frame: bool) -> Any:
    if not is_frame:
        return portable.load(data)
    buffer = FrameBuffer()
    buffer.feed(data)
    content = buffer.take()
    buffer.end()
    if content is None:
        raise ProtocolError("truncated-frame", "there is no frame")
    return load_object(content)


class Judge:
    def __init__(self, root: Path) -> None:
        paths = sorted(root.glob("schema/*.json"))
        self._seen: dict[tuple[bytes, str | None, bool], str | None] = {}
        try:
            self._schemas = Schemas({path.name: read(path) for path in paths})
        except SchemaError as error:
            raise PackageError(error.cause) from None

    def __call__(self, data: bytes, schema: str | None, is_frame: bool = False) -> str | None:
        """Why it is invalid, or `None`."""
        if (key := (data, schema, is_frame)) not in self._seen:  # Transcripts repeat themselves.
            self._seen[key] = self._judge(data, schema, is_frame)
        return self._seen[key]

    def _judge(self, data: bytes, schema: str | None, is_frame: bool) -> str | None:
        try:
            value = parse(data, is_frame)
        except ProtocolError as error:
            return error.reason
        try:
            matches = self._schemas.matches(schema.removeprefix("schema/"), value) if schema else []
            if matches is None:
                return "schema"
            rules = ((_MEANING[name], part) for name, part in matches if name in _MEANING)
            return next((error for (error, is_broken), part in rules if is_broken(part)), None)
        except SchemaError as error:
            raise PackageError(error.cause) from None
        except (LookupError, TypeError, AttributeError):
            raise PackageError(f"The schema {schema} lets a malformed value through.") from None

"""Corrupted twins: frames that differ from a valid one in a single way."""

import copy
import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from moorage.conformance.refine import samples as s


class Twin(NamedTuple):
    name: str
    content: bytes
    is_whole_frame: bool = False  # Its length is part of what is wrong.


_ATTRIBUTION = {"languageDisplayName": "English", "textDirection": "ltr", "modelDisplayName": "Kit"}


def _explanation(**update: Any) -> s.Json:
    return s.body("explanationReplaced", actionId="a1", update=update)


VALID_EVENTS = {
    "accepted": s.body("documentAccepted", revision="r1"),
    "resync": s.body("resyncRequired", reason="documentNotOpen"),
    "complete": s.presentation("complete", coverage="full", suggestions=[s.suggestion()]),
    "apply": s.apply_requested(s.edit(0, "teh", "the")),
    "started": _explanation(status="started", attribution=_ATTRIBUTION),
    "streaming": _explanation(status="streaming", text="Because"),
    "unexplained": _explanation(status="unavailable", reason="engineUnavailable"),
    "completed": s.body("actionCompleted", actionId="a1"),
    "rejected": s.body("actionRejected", actionId="a1", reason="stale"),
    "fault": s.body("fault", code="resourceLimit", fatal=False),
}
ACCEPTED = s.event(VALID_EVENTS["accepted"])

KEYS = [
    "tab", "escape", "return", "space", "delete", "leftArrow", "rightArrow", "upArrow", "downArrow",
    "leftShift", "rightShift", "leftOption", "rightOption", "leftControl", "rightControl",
]  # fmt: skip
HARMLESS_CODES = [
    "malformedMessage", "resourceLimit", "internalError", "invalidDocument", "unsupportedSource",
    "engineUnavailable",
]  # fmt: skip
_OUTAGES = (
    "disconnected checkFailed engineUnavailable invalidDocument unsupportedSource resourceLimit "
    "writingCheckEntitlementRequired"
)
_OBSTACLES = (
    "disconnected engineUnavailable validationUnavailable readOnly nonAtomic mutationUnavailable "
    "mutationIndeterminate applyNotProven reportingUnavailable"
)
_FREE_TEXT = ("text", "expectedText", "replacement")


def _beside(member: bytes, message: s.Json = ACCEPTED) -> bytes:
    """An unknown member is ignored only after it has passed the portable profile."""
    return s.payload(message)[:-1] + b',"later":' + member + b"}"


def _event(content: s.Json) -> bytes:
    return s.payload(s.event(content))


def _shown(**changes: Any) -> bytes:
    return _event(
        s.presentation("complete", coverage="full", suggestions=[s.suggestion() | changes])
    )


def _applying(*edits: s.Json) -> bytes:
    return _event(s.apply_requested(*edits))


def _fault(code: str, fatal: bool) -> bytes:
    return _event(s.body("fault", code=code, fatal=fatal))


def _with(message: s.Json, **changes: Any) -> bytes:
    return s.payload(message | changes)


_OVERLAPPING = (s.edit(2, "cd", "x"), s.edit(0, "abc", "y"))
_OLD = {"major": 1, "minor": 1}

# By the section of the spec that makes each invalid.
EVENT_TWINS = {
    "4 Framing": [
        Twin("empty-frame", bytes(4), is_whole_frame=True),
        Twin("oversized-frame", (8_388_609).to_bytes(4), is_whole_frame=True),
        Twin("array-root", b"[" + s.payload(ACCEPTED) + b"]"),
        Twin("trailing-text", s.payload(ACCEPTED) + b"x"),
        Twin("trailing-comma", s.payload(ACCEPTED)[:-1] + b",}"),
        Twin("raw-control-character", _beside(b'"a\nb"')),
        Twin("leading-zero", _beside(b"01")),
        Twin("not-a-number", _beside(b"NaN")),
    ],
    "5 Portable JSON": [
        Twin("duplicate-member", s.payload(ACCEPTED)[:-1] + b',"sequence":1}'),
        Twin("duplicate-escaped-member", _beside(b'{"a":1,"\\u0061":1}')),
        Twin("null-member", _beside(b"null")),
        Twin("nested-null", _beside(b'{"a":[null]}')),
        Twin("negative-number", _beside(b"-1")),
        Twin("negative-zero", _beside(b"-0")),
        Twin("fraction", _beside(b"1.0")),
        Twin("exponent", _beside(b"1e2")),
        Twin("unsafe-integer", _beside(b"9007199254740992")),
        Twin("lone-high-surrogate", _beside(b'"\\ud83d"')),
        Twin("lone-low-surrogate-in-name", _beside(b'{"\\ude00":1}')),
    ],
    "6 Identifiers": [
        Twin("empty-identifier", _with(ACCEPTED, causeCommandId="")),
        Twin("long-identifier", _with(ACCEPTED, causeCommandId="c" * 129)),
        Twin("identifier-with-line-feed", _with(ACCEPTED, causeCommandId="c\n")),
        Twin("identifier-with-space", _with(ACCEPTED, causeCommandId="c c")),
        Twin("identifier-with-delete", _with(ACCEPTED, causeCommandId="c\x7f")),
        Twin("non-ascii-identifier", _with(ACCEPTED, causeCommandId="é")),
    ],
    "7 Coordinates": [Twin("range-overflow", _shown(activationRange=s.span(2**53 - 1, 1)))],
    "10 Sequencing": [
        Twin("sequence-gap", _with(ACCEPTED, sequence=2)),
        Twin("sequence-zero", _with(ACCEPTED, sequence=0)),
        Twin("sequence-past-32-bits", _with(ACCEPTED, sequence=2**32 + 1)),
        Twin("other-epoch", _with(ACCEPTED, epoch="another")),
        Twin("command-from-server", s.payload(s.command(s.body("closeDocument")))),
        Twin("second-welcome", s.payload(s.welcome())),
    ],
    "12 Presentation": [
        Twin("progress-past-total", _event(s.presentation("checking", progress=s.progress(2, 1)))),
        Twin(
            "progress-while-pending", _event(s.presentation("pending", progress=s.progress(0, 1)))
        ),
        Twin("coverage-while-checking", _event(s.presentation("checking", coverage="full"))),
        Twin("unavailable-without-reason", _event(s.presentation("unavailable"))),
        Twin(
            "pending-with-suggestion",
            _event(s.presentation("pending", suggestions=[s.suggestion()])),
        ),
        Twin(
            "reason-while-complete",
            _event(s.presentation("complete", coverage="full", unavailableReason="checkFailed")),
        ),
        Twin("action-offered-twice", _shown(availableActions=["apply", "apply"])),
    ],
    "13 Apply": [
        Twin("no-edits", _applying()),
        Twin("ascending-edits", _applying(s.edit(0, "a", "b"), s.edit(5, "c", "d"))),
        Twin("tied-edits", _applying(s.edit(3, "", "a"), s.edit(3, "", "b"))),
        Twin("overlapping-edits", _applying(*_OVERLAPPING)),
        Twin(
            "third-edit-out-of-order",
            _applying(s.edit(9, "a", "b"), s.edit(0, "c", "d"), s.edit(5, "e", "f")),
        ),
        Twin("last-edit-idle", _applying(s.edit(5, "a", "b"), s.edit(0, "c", "c"))),
        Twin("idle-edit", _applying(s.edit(0, "a", "a"))),
    ],
    "15 Faults": [
        Twin("harmless-sequence-fault", _fault("invalidSequence", False)),
        Twin("fatal-document-fault", _fault("invalidDocument", True)),
        Twin("fatal-source-fault", _fault("unsupportedSource", True)),
        Twin("fatal-engine-fault", _fault("engineUnavailable", True)),
        Twin("handshake-code-in-fault", _fault("authenticationFailed", True)),
    ],
}
# Sound clients refuse these with errors that their adapters do not expect, such as a decoder's own.
# So they go where a lenient client would carry on, and any failure counts as a refusal.
UNUSABLE_WELCOMES = [
    Twin("welcome-other-epoch", _with(s.welcome(), serverEpoch="another")),
    Twin("welcome-other-version", _with(s.welcome(), protocol=_OLD)),
    Twin("welcome-other-major", _with(s.welcome(), protocol={"major": 2, "minor": 0})),
    Twin("invalid-utf8", _beside(b'"\xff"', s.welcome())),
    Twin("encoded-surrogate", _beside(b'"\xed\xa0\x80"', s.welcome())),
]
HANDSHAKE_TWINS = [
    Twin(
        "welcome-smaller-frames",
        _with(s.welcome(), limits=s.welcome()["limits"] | {"maxFrameBytes": 8_388_607}),
    ),
    Twin(
        "welcome-larger-sources",
        _with(s.welcome(), limits=s.welcome()["limits"] | {"maxSourceBytes": 1_048_577}),
    ),
    Twin(
        "rejection-no-received-version",
        _with(s.rejected("invalidClient", "none"), reason="incompatibleProtocol"),
    ),
    Twin("rejection-unknown-reason", s.payload(s.rejected("noSuchReason", "none"))),
    Twin("rejection-retry-invalid-client", s.payload(s.rejected("invalidClient", "retry"))),
    Twin("rejection-final-engine", s.payload(s.rejected("engineUnavailable", "none"))),
    Twin("rejection-final-run", s.payload(s.rejected("runUnavailable", "none"))),
    Twin(
        "welcome-other-limits", _with(s.welcome(), limits=s.welcome()["limits"] | {"maxSources": 3})
    ),
    Twin("welcome-unoffered-capability", _with(s.welcome(), capabilities=["org.example.x.v1"])),
    Twin("welcome-resumed-as-number", _with(s.welcome(), runResumed=0)),
    Twin("rejection-wrong-recovery", s.payload(s.rejected("serverBusy", "newRun"))),
    Twin(
        "rejection-stray-version", _with(s.rejected("invalidClient", "none"), receivedProtocol=_OLD)
    ),
    Twin("event-before-welcome", s.payload(ACCEPTED)),
]


def edge_events() -> Iterator[s.Json]:
    """Valid events with every enum value, and with values at their limits."""
    many = [
        s.suggestion(4 * number) | {"kind": kind}
        for number, kind in enumerate(("grammar", "fluency", "mixed") * 40)
    ]
    rtl = s.suggestion()["attribution"] | {"textDirection": "rtl", "languageDisplayName": "ع"}
    bare = {
        "attribution": rtl,
        "highlightRanges": [],
        "availableActions": [],
        "activationRange": s.span(2**53 - 2, 1),
    }
    unchanged = {"diff": [{"kind": "unchanged", "text": "\0\u2028\uffff\U0010ffff"}]}
    yield s.body("documentAccepted", revision="!" + "~" * 127)
    yield s.presentation("complete", coverage="partial", suggestions=many)
    yield s.presentation(
        "checking",
        progress=s.progress(2**53 - 1, 2**53 - 1),
        suggestions=[s.suggestion() | bare | unchanged],
    )
    yield s.presentation("checking", progress=s.progress(0, 0))
    yield s.presentation("closed")
    for number, key in enumerate(KEYS):
        event = s.presentation("pending")
        style = ("underline", "dashedUnderline", "highlight")[number % 3]
        activation = ("highlightChanges", "showTipAndHighlight")[number % 2]
        event["content"]["appearance"]["highlight"]["style"] = style
        event["content"]["interaction"]["quickApply"] |= {
            "applyKey": key,
            "activationStyle": activation,
        }
        yield event
    for reason in _OUTAGES.split():
        yield s.presentation("unavailable", unavailableReason=reason)
    for reason in _OBSTACLES.split():
        yield _explanation(status="unavailable", reason=reason)
        yield s.body("actionRejected", actionId="a1", reason=reason)
    yield s.body("actionRejected", actionId="a1", reason="unsupportedAction")
    yield _explanation(status="completed", text="")
    yield _explanation(status="stale")
    for reason in ("conflictingRevision", "reusedRevision", "invalidDocument"):
        yield s.body("resyncRequired", reason=reason)
    yield s.apply_requested(s.edit(2, "", "x"), s.edit(1, "b", ""), s.edit(0, "a", "A"))
    for code in HARMLESS_CODES:
        yield s.body("fault", code=code, fatal=False)


def member_twins(content: s.Json) -> Iterator[Twin]:
    """Each member of an event in turn: absent, of another type, and with a forbidden value."""
    return twins_of(s.event(content), "event")


def twins_of(message: s.Json, member: str = "", optional: Collection[str] = ()) -> Iterator[Twin]:
    """The same for any message, or for one of its members."""
    message = json.loads(s.payload(message))
    for path, value in _members(message[member], (member,)) if member else _members(message, ()):
        place = ".".join(map(str, path))
        if isinstance(path[-1], str) and path[-1] not in optional:
            yield Twin(f"{place} absent", _changed(message, path, None))
        other = 7 if isinstance(value, str) else "7"
        yield Twin(f"{place} of another type", _changed(message, path, other))
        if isinstance(value, str) and path[-1] not in _FREE_TEXT:
            forbidden = "" if place.endswith("DisplayName") else "no such value"
            yield Twin(f"{place} with a forbidden value", _changed(message, path, forbidden))


def _members(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    items = value.items() if isinstance(value, dict) else enumerate(value[:1])
    for key, child in items:
        yield (*path, key), child
        if isinstance(child, dict | list):
            yield from _members(child, (*path, key))


def _changed(envelope: s.Json, path: tuple[Any, ...], value: object) -> bytes:
    parent = twin = copy.deepcopy(envelope)
    for key in path[:-1]:
        parent = parent[key]
    if value is None:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return s.payload(twin)

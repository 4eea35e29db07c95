"""The kit's own scenarios, in the makers' format. Nine share the IDs and themes of theirs."""

from dataclasses import replace
from pathlib import Path

from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.twins import VALID_EVENTS, edge_events
from moorage.conformance.refine.package.scenario import Connection, Step, write_scenario
from moorage.protocols.refine.messages import LAST_SEQUENCE

_COMMANDS = {
    "openDocument", "replaceDocument", "updateAttention", "requestCheck", "performAction",
    "completeApply", "closeDocument",
}  # fmt: skip
_TEXT = "🙂 teh cat saw teh dog."
_HELLO = Step("client", s.hello())
_CLIENT_CLOSES, _SERVER_CLOSES = Step("client", close=True), Step("server", close=True)
_REJECTIONS = (
    ("incompatibleProtocol", "none"),
    ("invalidClient", "none"),
    ("runUnavailable", "newRun"),
    ("runUnavailable", "retry"),
    ("serverBusy", "retry"),
    ("engineUnavailable", "retry"),
)


def _talk(*bodies: s.Json, resumed: bool = False, ending: Step = _CLIENT_CLOSES) -> Connection:
    steps, commands, events = [_HELLO, Step("server", s.welcome(resumed))], 0, 0
    for content in bodies:
        if content["type"] in _COMMANDS:
            commands += 1
            steps.append(Step("client", s.command(content, commands)))
        else:
            events += 1
            steps.append(
                Step("server", s.event(content, events, f"c{commands}" if commands else None))
            )
    return Connection([*steps, ending])


def _opened(text: str = _TEXT, syntax: str = "plainText") -> tuple[s.Json, ...]:
    return (
        s.body("openDocument", snapshot=s.snapshot("r1", text, syntax=syntax)),
        VALID_EVENTS["accepted"],
        s.body("requestCheck", revision="r1"),
        s.presentation("checking", progress=s.progress(0, 2)),
        s.presentation("complete", coverage="full", suggestions=[s.suggestion(3)]),
    )


def _receipt(status: str, text: str, syntax: str = "plainText", **more: str) -> s.Json:
    outcome = {"status": status, "snapshot": s.snapshot("r2", text, syntax=syntax), **more}
    return s.body("completeApply", transactionId="t-a1", outcome=outcome)


def _applied(text: str, *edits: s.Json, syntax: str = "plainText") -> Connection:
    return _talk(
        *_opened(text, syntax),
        s.perform("explain", "a0", "s3"),
        VALID_EVENTS["started"] | {"actionId": "a0"},
        VALID_EVENTS["streaming"] | {"actionId": "a0"},
        s.perform("apply", "a1", "s3"),
        s.apply_requested(*edits),
        _receipt("applied", text.replace("teh", "the", len(edits)), syntax),
        VALID_EVENTS["completed"],
        s.body("closeDocument"),
    )


def _restoring(resumed: bool) -> Connection:
    attention = {"sourceId": "document", "visibleRanges": [s.span(0, 3)]}
    return _talk(
        *[_receipt("applied", "the")] * resumed,
        s.body("openDocument", snapshot=s.snapshot("r2", "the")),
        s.body("updateAttention", revision="r2", attention=attention),
        s.body("requestCheck", revision="r2"),
        resumed=resumed,
    )


def _exhausting() -> Connection:
    last = Step("client", s.command(s.body("closeDocument"), LAST_SEQUENCE), exhausts_sequence=True)
    steps = [*_talk().steps[:2], last, _CLIENT_CLOSES]
    return Connection(steps, "sequenceExhausted", {"client": LAST_SEQUENCE, "server": 1})


def _refusing() -> list[Connection]:
    empty = Step("server", raw_frame_hex="00000000")
    wrong = Step("server", s.rejected("serverBusy", "none"), invalid="schema")
    after_welcome = Connection([*_talk().steps[:2], empty, _CLIENT_CLOSES], "protocolError")
    return [after_welcome] * 12 + [Connection([_HELLO, wrong, _SERVER_CLOSES], "protocolError")]


_FATAL = _talk(s.body("fault", code="internalError", fatal=True), ending=_SERVER_CLOSES)
_FIX = s.edit(3, "teh", "the")

SHARED = {
    "base-handshake": [_talk(*_opened()[:2], s.body("closeDocument"))],
    "golden-writing-session": [_applied(_TEXT, _FIX)],
    "markdown-hard-line-breaks": [
        _applied("🙂 teh\r\ncat\rsat\n", _FIX, syntax="markdownDocumentHardLineBreaks")
    ],
    "typed-rejections": [
        Connection([_HELLO, Step("server", s.rejected(*pair)), _SERVER_CLOSES], "handshakeRejected")
        for pair in _REJECTIONS
    ],
    "fatal-fault": [replace(_FATAL, expected_outcome="fatalFault")],
    "reconnect-resumed": [_restoring(True)],
    "reconnect-lost-state": [_restoring(False)],
    "sequence-exhaustion": [_exhausting(), _talk(s.body("closeDocument"), resumed=True)],
    "invalid-server-inputs": _refusing(),
}


def _outcomes() -> Connection:
    after = {"snapshot": s.snapshot("r2", "One.", "Two.", syntax="latexDocument")}
    outcomes = [
        {"status": "rejected", "reason": "textMismatch", **after},
        {"status": "unsupported", "reason": "readOnly"},
        {"status": "unsupported", "reason": "nonAtomic", **after},
        {"status": "unavailable"},
        {"status": "indeterminate", **after},
    ]
    ranges = [s.span(0, 1), s.span(1, 1)]
    return _talk(
        s.body(
            "replaceDocument", snapshot=s.snapshot("r1", "é" * 2**19, "", syntax="markdownDocument")
        ),
        s.body(
            "updateAttention",
            revision="r1",
            attention={"sourceId": "title", "visibleRanges": ranges, "caretOffset": 0},
        ),
        s.body(
            "requestCheck",
            revision="r1",
            intent={"sourceIds": ["document", "title"], "forcedLanguageTag": "en"},
        ),
        s.body(
            "requestCheck",
            revision="r1",
            intent={"selection": {"sourceId": "title", "range": ranges[0]}},
        ),
        *(
            s.body("completeApply", transactionId=f"t{n}", outcome=each)
            for n, each in enumerate(outcomes)
        ),
    )


# What none of the upstream scenarios has.
FURTHER = {
    "edge-events": [_talk(*edge_events(), s.body("closeDocument"))],
    "edge-commands": [_outcomes()],
    "long": [_talk(*[s.body("requestCheck", revision="r1"), VALID_EVENTS["accepted"]] * 300)],
    "fatal-codes": [
        replace(
            _talk(s.body("fault", code=code, fatal=True), ending=_SERVER_CLOSES),
            expected_outcome="fatalFault",
        )
        for code in ("invalidSequence", "malformedMessage", "resourceLimit")
    ],
    "resync": [_talk(s.body("requestCheck", revision="r1"), VALID_EVENTS["resync"], *_opened())],
    "dismiss": [_talk(*_opened(), s.perform("dismiss", "a1", "s3"), VALID_EVENTS["completed"])],
    "rejected-action": [
        _talk(*_opened(), s.perform("apply", "a1", "s3"), VALID_EVENTS["rejected"])
    ],
    "nonfatal-fault": [_talk(VALID_EVENTS["fault"], *_opened())],
    "several-edits": [_applied(_TEXT, s.edit(15, "teh", "the"), _FIX)],
    "failed-apply": [
        _talk(
            *_opened(),
            s.perform("apply", "a1", "s3"),
            s.apply_requested(_FIX),
            _receipt("rejected", "Changed.", reason="staleRevision"),
            VALID_EVENTS["rejected"],
        )
    ],
}


def write_scripts(root: Path, *names: str) -> Path:
    """Those named, or all."""
    scripts = SHARED | FURTHER
    for name in names or scripts:
        write_scenario(root, name, scripts[name])
    return root

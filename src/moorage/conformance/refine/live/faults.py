"""Faulty servers: a sound one behind a relay."""

import copy
from collections.abc import Callable

from moorage.conformance import Fault
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.relay import Leg, Rewrite, Tap, inner, tapping
from moorage.conformance.refine.samples import Json
from moorage.conformance.refine.wire import Endpoint
from moorage.protocols.refine import ProtocolError

_SHOWN = "presentationContentReplaced"

FAULTS: list[Fault[type[Tap]]] = []


def _seed(name: str, breaks: str, case: str, tap: type[Tap], timeout: float | None = None) -> None:
    FAULTS.append(Fault(f"server-{name}", tap, breaks=breaks, caught_by=(case,), timeout=timeout))


def _changing(name: str, change: Callable[[Json], object]) -> Rewrite:
    """Changes each command, event or handshake message of this type."""

    def rewrite(message: Json, tap: Tap) -> None:
        if content := inner(message, name) or (message.get("type") == name and message):
            change(content)

    return rewrite


def _sending(name: str, /, **members: object) -> type[Tap]:
    return tapping(server=_changing(name, lambda content: content.update(members)))


def _hearing(name: str, /, **members: object) -> type[Tap]:
    return tapping(client=_changing(name, lambda content: content.update(members)))


def _answering(name: str, other: Callable[[Json], Json]) -> type[Tap]:
    def rewrite(message: Json, tap: Tap) -> None:
        if content := inner(message, name):
            message["event"] = other(content)

    return tapping(server=rewrite)


def _each_suggestion(change: Callable[[Json], object]) -> type[Tap]:
    return tapping(
        server=_changing(_SHOWN, lambda e: list(map(change, e["content"]["suggestions"])))
    )


def _first_edit(change: Callable[[Json], object]) -> type[Tap]:
    return tapping(server=_changing("applyRequested", lambda e: change(e["request"]["edits"][0])))


def _progressing(*steps: tuple[int, int], new_check: bool = False) -> type[Tap]:
    def rewrite(message: Json, tap: Tap) -> list[Json] | None:
        if not (event := inner(message, _SHOWN)) or event["content"]["status"] != "complete":
            return None
        revision, check = event["content"]["documentRevision"], event["checkId"] + "-" * new_check
        early = (s.presentation("checking", revision, progress=s.progress(*each)) for each in steps)
        return [*(message | {"event": each | {"checkId": check}} for each in early), message]

    return tapping(server=rewrite)


class _Closes(Tap):
    def on_read(self, leg: Leg, data: bytes) -> None:
        self.close()


class _NeedsWholeFrames(Tap):
    def on_read(self, leg: Leg, data: bytes) -> None:
        if leg is self.to_server and len(data) < 4:
            self.close()
        leg.carry(data)


class _ReadsAnything(Tap):
    def on_invalid(self, leg: Leg, error: ProtocolError, data: bytes) -> None:
        leg.write(s.framed(s.payload(s.command(s.body("closeDocument")))))


class _StaysOpen(Tap):
    def on_end(self, leg: Leg) -> None:
        pass


class _PublicSocket(Tap):
    @classmethod
    def on_publish(cls, endpoint: Endpoint) -> None:
        endpoint.socket.chmod(0o666)


class _Unlocked(Tap):
    @classmethod
    def on_publish(cls, endpoint: Endpoint) -> None:
        endpoint.lock.unlink()
        endpoint.lock.touch(0o600)


def _trust_any_token(message: Json, tap: Tap) -> None:
    message["launchToken"] = tap.endpoint.token


def _trust_other_versions(message: Json, tap: Tap) -> None:
    if message.get("protocol", s.VERSION) != s.VERSION:
        _trust_any_token(message, tap)


def _renumber(message: Json, tap: Tap) -> None:
    if "sequence" in message:
        message["sequence"] = tap.memory["count"] = tap.memory.get("count", 0) + 1


def _envelopes(**members: object) -> type[Tap]:
    def rewrite(message: Json, tap: Tap) -> None:
        if message["type"] == "event":
            message.update(members)

    return tapping(server=rewrite)


def _note_request(message: Json, tap: Tap) -> None:
    if inner(message, "requestCheck"):
        tap.memory[message["id"]] = True


def _only_when_asked(message: Json, tap: Tap) -> list[Json] | None:
    return [] if inner(message, _SHOWN) and message["causeCommandId"] not in tap.memory else None


def _not_the_receipts(message: Json, tap: Tap) -> list[Json] | None:
    event = inner(message, _SHOWN)
    return [] if event and event["content"]["documentRevision"] == "r2" else None


def _forget_dismissals(message: Json, tap: Tap) -> None:
    if (event := inner(message, _SHOWN)) and event["content"]["status"] == "complete":
        content = event["content"]
        content["suggestions"] = tap.memory.setdefault("first", copy.copy(content["suggestions"]))


def _refuse_reopening(message: Json, tap: Tap) -> None:
    if event := inner(message, "documentAccepted"):
        if event["revision"] in tap.memory:
            message["event"] = s.body("resyncRequired", reason="reusedRevision")
        tap.memory[event["revision"]] = True


def _only_the_first(event: Json) -> None:
    del event["content"]["suggestions"][1:]


def _use_newest(command: Json) -> None:
    command["suggestion"]["documentRevision"] = "r2"


def _accepted(_: Json) -> Json:
    return s.body("documentAccepted", revision="r1")


def _count_code_points(edit: Json) -> None:
    edit["range"]["location"] -= 2


_WELCOMED = "hello.welcomed"

_seed("silent", "It answers.", _WELCOMED, tapping(server=lambda *_: []), 0.5)
_seed("always-close", "It stays connected.", _WELCOMED, _Closes)
_seed("accept-everything", "It refuses invalid frames.", "fatal.null", _ReadsAnything)
_seed("public-socket", "The socket is private.", "endpoint.private", _PublicSocket)
_seed("unlocked", "It holds the lock.", "endpoint.locked", _Unlocked)
_seed(
    "any-token",
    "The token is checked.",
    "hello.silent.wrong-token",
    tapping(client=_trust_any_token),
)
_seed(
    "version-before-token",
    "The token is checked first.",
    "hello.silent.wrong-token-and-version",
    tapping(client=_trust_other_versions),
)
_seed(
    "any-version",
    "Only 1.0 is served.",
    "hello.other-version",
    _hearing("hello", protocol=s.VERSION),
)
_seed(
    "any-client",
    "The identity is checked.",
    "hello.invalid-client",
    _hearing("hello", client=s.hello()["client"]),
)
_seed(
    "unbound-runs",
    "A run is bound to its identity.",
    "hello.run-is-bound",
    _hearing("hello", hostCapabilities=s.hello()["hostCapabilities"]),
)
_seed(
    "always-resumed", "A new run is not resumed.", _WELCOMED, _sending("welcome", runResumed=True)
)
_seed(
    "echoes-offers",
    "Unknown offers stay off.",
    "hello.unknown-ignored",
    _sending("welcome", capabilities=["org.example.unknown.v1"]),
)
_seed("needs-whole-frames", "It buffers.", "framing.split", _NeedsWholeFrames)
_seed("ignores-sequence", "Commands have no gap.", "fatal.sequence-gap", tapping(client=_renumber))
_seed("stays-open", "A fatal fault closes.", "fatal.empty-frame", _StaysOpen, 1)
_seed("stuck-sequence", "Events count up.", "document.accepted", _envelopes(sequence=1))
_seed("wrong-epoch", "Events carry the epoch.", "document.accepted", _envelopes(epoch="another"))
_seed("null-members", "An absent member is not null.", "document.accepted", _envelopes(later=None))
_seed(
    "rebinds-revisions",
    "A revision is fixed.",
    "document.conflict",
    _answering("resyncRequired", _accepted),
)
_seed(
    "wrong-resync-reason",
    "A resync gives its reason.",
    "document.reused",
    _sending("resyncRequired", reason="documentNotOpen"),
)
_seed(
    "ignores-selection",
    "A selection scopes.",
    "check.selection",
    _hearing("requestCheck", intent={}),
)
_seed(
    "only-the-visible",
    "Attention does not narrow.",
    "check.attention",
    tapping(server=_changing(_SHOWN, _only_the_first)),
)
_seed(
    "splits-pairs",
    "Ranges keep to scalars.",
    "check.attention",
    _each_suggestion(lambda each: each.update(highlightRanges=[s.span(1, 1)])),
)
_seed(
    "counts-code-points",
    "Edits are in UTF-16.",
    "apply.transaction",
    _first_edit(_count_code_points),
)
_seed(
    "moves-line-endings",
    "Hard breaks stay.",
    "apply.line-endings",
    _first_edit(lambda edit: edit.update(replacement="the\n")),
)
_seed(
    "applies-stale",
    "A stale action is rejected.",
    "apply.stale",
    tapping(client=_changing("performAction", _use_newest)),
)
_seed(
    "completes-failures",
    "A failed Apply is rejected.",
    "apply.failed",
    _answering("actionRejected", lambda e: s.body("actionCompleted", actionId=e["actionId"])),
)
_seed(
    "dies-of-receipts",
    "An old receipt is harmless.",
    "apply.unknown-receipt",
    _sending("fault", fatal=True),
)
_seed(
    "waits-to-be-asked",
    "It checks unasked.",
    "editors.checks-unasked",
    tapping(client=_note_request, server=_only_when_asked),
    1,
)
_seed(
    "idle-after-apply",
    "It checks a receipt's text.",
    "editors.checks-after-apply",
    tapping(server=_not_the_receipts),
    1,
)
_seed(
    "wrong-cause",
    "Acceptance names its cause.",
    "editors.accepts-with-cause",
    _envelopes(causeCommandId="another"),
)
_seed(
    "falling-progress",
    "Progress never falls.",
    "editors.steady-progress",
    _progressing((2, 3), (1, 3)),
)
_seed(
    "several-check-ids",
    "One request, one check.",
    "editors.one-check-id",
    _progressing((0, 1), new_check=True),
)
_seed(
    "repeated-ids",
    "Suggestion IDs differ.",
    "editors.tidy-suggestions",
    _each_suggestion(lambda each: each.update(id="same")),
)
_seed(
    "refuses-reopening", "A revision reopens.", "editors.reopens", tapping(server=_refuse_reopening)
)
_seed(
    "forgets-dismissals",
    "A dismissal lasts.",
    "editors.dismissed-stays-out",
    tapping(server=_forget_dismissals),
)


class _HalfFrames(Tap):
    def on_read(self, leg: Leg, data: bytes) -> None:
        self.memory["read"] = self.memory.get("read", 0) + len(data) if leg is self.to_server else 0
        if self.memory["read"] > 4 * 2**20:
            self.close()
        else:
            leg.carry(data)


_seed("half-frames", "Frames of up to 8 MiB are read.", "framing.sizes", _HalfFrames)

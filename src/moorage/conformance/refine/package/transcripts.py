"""Whether a state vector tells a story that the protocol allows."""

import json
from collections.abc import Callable
from itertools import accumulate, pairwise

from moorage.conformance.refine import samples
from moorage.conformance.refine.package.judge import parse
from moorage.conformance.refine.package.reading import PackageError, demand
from moorage.conformance.refine.package.scenario import Connection, Scenario, Step
from moorage.conformance.refine.package.vectors import ENVELOPE, HANDSHAKE
from moorage.protocols.refine.errors import ProtocolError

# Why a message is invalid under a schema, or `None`.
Judge = Callable[[bytes, str], "str | None"]

_LAST_SEQUENCE = 2**32 - 1
_RESTORED = {
    "receipt": ("completeApply",),
    "snapshot": ("openDocument", "replaceDocument"),
    "attention": ("updateAttention",),
    "check": ("requestCheck",),
}
# The reasons for which a step that is marked so must be refused. Any other is of meaning.
_MARKS = {
    "schema": "schema",
    "faultUnion": "schema",
    "eventSequence": "sequence",
    "eventEpoch": "epoch",
    "serverEnvelope": "envelope",
}


def check_scenario(scenario: Scenario, judge: Judge | None = None) -> None:
    """Without a judge, only the order of the messages is checked, and not their shapes."""
    document = scenario.document
    try:
        demand(not document.get("mutationRetried"), "it retries a mutation")
        demand(not document.get("wrappedToZero"), "it wraps a sequence")
        for name, message in document.get("messages", {}).items():
            demand(not (judge and judge(*_encoded(message))), f"its message {name} is invalid")
        _check_ranges(document)
        for connection in scenario.connections:
            _Transcript(connection, judge).check(tuple(document.get("expectedRestoreOrder", ())))
    except PackageError as error:
        raise PackageError(f"The scenario {scenario.id} is illegal: {error}.") from None


def _encoded(message: samples.Json) -> tuple[bytes, str]:
    is_handshake = message.get("type") in ("hello", "welcome", "rejected")
    data = json.dumps(message).replace(samples.TOKEN, "0" * 64).encode()
    return data, HANDSHAKE if is_handshake else ENVELOPE


def _check_ranges(document: samples.Json) -> None:
    for case in document.get("coordinateCases", ()):
        edges = set(accumulate((1 + (ord(each) > 0xFFFF) for each in case["text"]), initial=0))
        start, length = case["range"]["location"], case["range"]["length"]
        is_valid = length >= 0 and edges.issuperset((start, start + length))
        demand(is_valid == case["valid"], f"{case['id']} expects the wrong verdict")
    for case in document.get("applyEditCases", ()):
        spans = sorted(
            (each["location"], each["location"] + each["length"]) for each in case["ranges"]
        )
        are_apart = all(left[1] <= right[0] for left, right in pairwise(spans))
        demand(are_apart == case["valid"], f"{case['id']} expects the wrong verdict")


class _Transcript:
    def __init__(self, connection: Connection, judge: Judge | None) -> None:
        self._steps = connection.steps
        self._judge = judge
        self._next = {"client": 1, "server": 1} | connection.sequence_starts
        self._has_hello = False
        self._welcome: samples.Json | None = None
        self._must_close = False
        self._restored: list[str] = []

    def check(self, restore_order: tuple[str, ...]) -> None:
        for number, step in enumerate(self._steps, 1):
            if step.close:
                demand(number == len(self._steps), "a step follows a close")
                self._must_close = False
                continue
            demand(not self._must_close, f"step {number} comes where the connection must close")
            if step.invalid and not self._judge:
                self._must_close = True
                continue
            problem = self._take(step)
            if step.is_refused:
                demand(step.direction == "server" and problem, f"step {number} is not invalid")
                self._check_mark(step.invalid, problem)
                self._must_close = True
            else:
                demand(not problem, f"step {number} is invalid ({problem})")
        demand(not self._must_close, "a connection that must close stays open")
        if self._restored:
            in_order = self._restored == sorted(self._restored, key=list(_RESTORED).index)
            demand(in_order and tuple(self._restored) == restore_order, "it restores out of order")

    def _check_mark(self, mark: str | None, problem: str | None) -> None:
        is_of_meaning = mark == "eventSemantics" and problem not in _MARKS.values()
        fits = mark is None or is_of_meaning or _MARKS.get(mark) == problem
        demand(fits, f"a step marked {mark} fails for another reason ({problem})")

    def _take(self, step: Step) -> str | None:
        try:
            if step.message is None:
                parse(bytes.fromhex(step.raw_frame_hex or ""), is_frame=True)
                return None
            problem = self._judge(*_encoded(step.message)) if self._judge else None
            return problem or self._follow(step, step.message)
        except ProtocolError as error:
            return error.reason
        except (KeyError, TypeError):
            return "schema"

    def _follow(self, step: Step, message: samples.Json) -> str | None:
        what, welcome = (step.direction, message["type"]), self._welcome
        is_shaking_hands = self._has_hello and welcome is None
        if what == ("client", "hello") and not self._has_hello:
            self._has_hello = True
        elif what == ("server", "welcome") and is_shaking_hands:
            self._welcome = message
        elif what == ("server", "rejected") and is_shaking_hands:
            self._must_close = True
        elif what == ("client", "command") and welcome:
            self._restore(step.restore, message["command"]["type"], welcome["runResumed"])
        elif what == ("server", "event") and welcome:
            if message["epoch"] != welcome["serverEpoch"]:
                return "epoch"
            self._must_close = message["event"]["type"] == "fault" and message["event"]["fatal"]
        else:
            return "envelope"
        if welcome:
            if message["sequence"] != self._next[step.direction]:
                return "sequence"
            self._next[step.direction] += 1
        is_exhausted = max(self._next.values()) > _LAST_SEQUENCE
        demand(is_exhausted or not step.exhausts_sequence, "a sequence is not exhausted as stated")
        self._must_close |= is_exhausted
        return None

    def _restore(self, what: str | None, command: str, is_resumed: bool) -> None:
        if what is not None:
            demand(command in _RESTORED.get(what, ()), f"a step does not restore a {what}")
            demand(is_resumed or what != "receipt", "it replays a receipt of a lost run")
            self._restored.append(what)

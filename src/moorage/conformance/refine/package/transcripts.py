"""Whether a state vector tells a story that the protocol allows."""

import json
from collections.abc import Callable
from itertools import pairwise

from moorage.conformance.refine import samples
from moorage.conformance.refine.package.codec import parse, verdict
from moorage.conformance.refine.package.reading import PackageError, demand
from moorage.conformance.refine.package.scenario import Connection, Scenario, Step
from moorage.conformance.refine.package.vectors import ENVELOPE, HANDSHAKE
from moorage.protocols.refine import Coordinates, ProtocolError, Range
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.sequencing import Counter

# Why a message is invalid under a schema, or `None`.
Judge = Callable[[bytes, str], str | None]

_RESTORED = {
    "receipt": (m.CompleteApply,),
    "snapshot": (m.OpenDocument, m.ReplaceDocument),
    "attention": (m.UpdateAttention,),
    "check": (m.RequestCheck,),
}
# The reasons for which a step that is marked so must be refused. Any other is of meaning.
_MARKS = {
    "schema": "schema",
    "faultUnion": "schema",
    "eventSequence": "sequence",
    "eventEpoch": "epoch",
    "serverEnvelope": "envelope",
}


def check_scenario(scenario: Scenario, judge: Judge = verdict) -> None:
    try:
        demand(not scenario.mutation_retried, "it retries a mutation")
        demand(not scenario.wrapped_to_zero, "it wraps a sequence")
        for name, message in (scenario.messages or {}).items():
            demand(not judge(*_encoded(message)), f"its message {name} is invalid")
        _check_ranges(scenario)
        for connection in scenario.connections:
            _Transcript(connection, judge).check(scenario.expected_restore_order)
    except PackageError as error:
        raise PackageError(f"The scenario {scenario.id} is illegal: {error}.") from None


def _encoded(message: samples.Json) -> tuple[bytes, str]:
    is_handshake = message.get("type") in ("hello", "welcome", "rejected")
    data = json.dumps(message).replace(samples.TOKEN, "0" * 64).encode()
    return data, HANDSHAKE if is_handshake else ENVELOPE


def _check_ranges(scenario: Scenario) -> None:
    for case in scenario.coordinate_cases:
        try:
            start, end = Coordinates(case.text).span(Range(case.range.location, case.range.length))
            is_valid = start <= end
        except ProtocolError:
            is_valid = False
        demand(is_valid == case.valid, f"{case.id} expects the wrong verdict")
    for edits in scenario.apply_edit_cases:
        spans = sorted((each.location, each.location + each.length) for each in edits.ranges)
        are_apart = all(left[1] <= right[0] for left, right in pairwise(spans))
        demand(are_apart == edits.valid, f"{edits.id} expects the wrong verdict")


class _Transcript:
    def __init__(self, connection: Connection, judge: Judge) -> None:
        self._steps = connection.steps
        self._judge = judge
        starts = connection.sequence_starts
        self._commands, self._events = (
            Counter(starts.get("client", 1)),
            Counter(starts.get("server", 1)),
        )
        self._has_hello = False
        self._welcome: m.Welcome | None = None
        self._must_close = False
        self._restored: list[str] = []

    def check(self, restore_order: tuple[str, ...]) -> None:
        for number, step in enumerate(self._steps, 1):
            if step.close:
                demand(number == len(self._steps), "a step follows a close")
                self._must_close = False
                continue
            demand(not self._must_close, f"step {number} comes where the connection must close")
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
        if step.message is None:
            return verdict(bytes.fromhex(step.raw_frame_hex or ""), None, is_frame=True)
        data, schema = _encoded(step.message)
        if problem := self._judge(data, schema):
            return problem
        try:
            return self._follow(step, m.decode(parse(data, False)))
        except ProtocolError as error:
            return error.reason

    def _follow(self, step: Step, message: m.Message) -> str | None:
        is_shaking_hands = self._has_hello and self._welcome is None
        match step.direction, message:
            case "client", m.Hello() if not self._has_hello:
                self._has_hello = True
            case "server", m.Welcome() as welcome if is_shaking_hands:
                self._welcome = welcome
            case "server", m.Rejected() if is_shaking_hands:
                self._must_close = True
            case "client", m.Command(sequence, _, content) if self._welcome:
                self._commands.advance(sequence)
                self._restore(step.restore, content, self._welcome.run_resumed)
            case "server", m.Event(sequence, epoch, event) if self._welcome:
                if epoch != self._welcome.server_epoch:
                    return "epoch"
                self._events.advance(sequence)
                self._must_close = isinstance(event, m.Fault) and event.fatal
            case _:
                return "envelope"
        is_exhausted = self._commands.is_exhausted or self._events.is_exhausted
        demand(is_exhausted or not step.exhausts_sequence, "a sequence is not exhausted as stated")
        self._must_close |= is_exhausted
        return None

    def _restore(self, what: str | None, command: m.CommandBody, is_resumed: bool) -> None:
        if what is not None:
            demand(
                isinstance(command, _RESTORED.get(what, ())), f"a step does not restore a {what}"
            )
            demand(is_resumed or what != "receipt", "it replays a receipt of a lost run")
            self._restored.append(what)

"""What can go wrong on an NNRP connection."""

from moorage.core.errors import MoorageError


class NnrpError(MoorageError):
    code = "nnrp"


class ProtocolError(NnrpError):
    """The peer broke a rule, which ends the connection. `wire_code` is an `ErrorCode`."""

    code = "nnrp_protocol"
    wire_code = 0x3


class MalformedError(ProtocolError):
    """Bytes that are not the structure they claim to be."""

    code = "nnrp_malformed"
    wire_code = 0x5


class TooLargeError(MalformedError):
    code = "nnrp_too_large"
    wire_code = 0x7


class ConnectionClosedError(NnrpError):
    """The connection could not be made, or it or the session has ended."""

    code = "nnrp_closed"


class StalledError(ConnectionClosedError):
    """The peer stopped sending or reading, and the connection was given up."""

    code = "nnrp_stalled"


class ListenError(NnrpError):
    code = "nnrp_listen"


class RefusedError(NnrpError):
    """A session, cache, schema or operation was refused. `wire_code` is an `ErrorCode`."""

    code = "nnrp_refused"

    def __init__(self, wire_code: int, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.wire_code = wire_code


class DroppedError(NnrpError):
    """An operation ended with no result. `reason` is a `DropReason`."""

    code = "nnrp_dropped"

    def __init__(self, reason: int, cause: str, *, retryable: bool = False) -> None:
        super().__init__(cause, "Try again later." if retryable else "")
        self.reason = reason
        self.retryable = retryable

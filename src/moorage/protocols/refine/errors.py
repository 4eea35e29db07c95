"""How talking to a Refine peer can fail. No message here quotes a source text or a token."""

from moorage.core.errors import MoorageError


class RefineError(MoorageError):
    code = "refine"


class ProtocolError(RefineError):
    """A frame or value breaks the protocol. `reason` is the name that the makers' vectors use."""

    code = "refine_protocol"

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"Invalid Refine message: {detail}.")
        self.reason = reason


class UnreachableError(RefineError):
    """No server is there, or it has gone. Trying again later may work."""

    code = "refine_unreachable"


class UnsafeEndpointError(RefineError):
    """The published endpoint has the wrong owner, mode, type or content, so it was not used."""

    code = "refine_unsafe_endpoint"


class RejectedError(RefineError):
    """The server refused the handshake. `recovery` is `none`, `retry` or `newRun`."""

    code = "refine_rejected"

    def __init__(self, reason: str, recovery: str, detail: str = "") -> None:
        super().__init__(f"The Refine server refused the connection ({reason}).", detail)
        self.reason = reason
        self.recovery = recovery


class FaultError(RefineError):
    """The server reported a fault, or would not take the document."""

    code = "refine_fault"

    def __init__(self, reason: str, fatal: bool) -> None:
        super().__init__(f"The Refine server reported {reason}.")
        self.reason = reason
        self.fatal = fatal

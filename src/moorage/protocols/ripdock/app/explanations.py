"""Our own words for a Runtime's errors. §11 forbids showing its own."""

from moorage.protocols.ripdock.errors import ErrorCode, RipDockError, SecurityCode

_PAIR_AGAIN = "Pair again with `moorage ripdock pair`."
_BY_SECURITY: dict[SecurityCode | None, tuple[str, str]] = {
    "insecureTransport": ("RipDock needs TLS.", "Give an https:// URL."),
    "runtimeIdentityMismatch": (
        "This is not the Runtime that was paired.",
        "If you expected a new one, run `moorage ripdock forget` and pair again.",
    ),
    "runtimeKeyChanged": (
        "The Runtime's key has changed since pairing.",
        "If you expected that, run `moorage ripdock forget` and pair again.",
    ),
    "deviceNotTrusted": ("The Runtime does not trust this Device.", _PAIR_AGAIN),
    "pairingExpired": ("The pairing has expired.", "Ask the operator for a new code."),
    "runtimeRevokedDevice": ("This Device was revoked.", "Only the operator can let it back in."),
    "invalidSignature": ("The Runtime does not know this Device's key.", _PAIR_AGAIN),
    "staleResumeTimestamp": ("The two clocks are minutes apart.", "Set this one right."),
    "routeMismatch": ("The Runtime expects another base path.", "Pair with its exact URL."),
    "sessionExpired": ("The session has expired.", _PAIR_AGAIN),
    "unsupportedProtocolVersion": ("The Runtime does not speak RipDock v1.", ""),
}
_BY_CODE: dict[str, tuple[str, str]] = {
    "message.too_large": ("The message is too large.", "Shorten it, or send a file."),
    "message.runtime_mismatch": ("The message was not delivered: this is another Runtime.", ""),
    "agent.unavailable": ("That agent is not available.", "Choose another."),
    "conversation.not_found": ("There is no such conversation.", ""),
    "pairing.invalid": ("The code is wrong, used or expired.", "Ask the operator for a new one."),
    "pairing.rate_limited": ("There have been too many attempts to pair.", "Try again later."),
    "authorization.denied": ("This Device may not do that.", "The operator can allow it."),
    "session.resume_required": ("The session was lost.", "Try again."),
    "session.expired": ("The session has ended.", _PAIR_AGAIN),
    "session.revoked": _BY_SECURITY["runtimeRevokedDevice"],
    "runtime.rate_limited": ("The Runtime asks for a pause.", "Try again in a moment."),
    "runtime.unavailable": ("The Runtime could not do that.", ""),
    "runtime.transfer.file_too_large": ("A file is larger than RipDock's 10 MiB.", ""),
    # The rest, by their first word.
    "session": ("The Runtime did not accept this Device's session.", _PAIR_AGAIN),
    "transfer": ("The file could not be sent.", ""),
    "runtime": ("A file could not be received.", ""),
}


def explained(code: ErrorCode, security: SecurityCode | None = None) -> RipDockError:
    cause, remedy = (
        _BY_SECURITY.get(security)
        or _BY_CODE.get(code)
        or _BY_CODE.get(code.partition(".")[0], ("The Runtime did not accept the message.", ""))
    )
    return RipDockError(code, cause, remedy, security=security)


class UnreachableError(RipDockError):
    """A failure of the way there. It says nothing about trust, and may pass."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__("runtime.unavailable", cause, remedy)

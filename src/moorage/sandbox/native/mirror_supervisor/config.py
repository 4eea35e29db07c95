"""What the owner tells a supervisor."""

STOP, TERMINATE = b"s", b"t"
"""Written to its standard input, whose end also means STOP."""


class Config:
    """`readable` and `writable` are whole trees, and all that the command may touch.

    `sockets` is a directory in which the supervisors of one sandbox name their listening sockets.
    `landlock` is the highest version of it to use. With a `token`, connections that would be
    refused go to the gateway.
    """

    def __init__(
        self,
        arguments: list[bytes],
        environment: dict[bytes, bytes],
        readable: list[bytes],
        writable: list[bytes],
        unreadable: list[bytes],
        sockets: bytes,
        gateway: int,
        timeout: float,
        limits: tuple[int, int],
        landlock: int,
        token: bytes = b"",
    ) -> None:
        self.arguments = arguments
        self.environment = environment
        self.readable = readable
        self.writable = writable
        self.unreadable = unreadable
        self.sockets = sockets
        self.gateway = gateway
        self.timeout = timeout
        self.limits = limits
        self.landlock = landlock
        self.token = token

    def may_write(self, path: bytes) -> bool:
        return any((path + b"/").startswith(top + b"/") for top in self.writable)

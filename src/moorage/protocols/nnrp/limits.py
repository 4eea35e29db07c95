"""How much a connection, or a server, takes on."""

from msgspec import Struct

from moorage.protocols.nnrp.wire import MAX_PACKET_BYTES


class Limits(Struct, frozen=True, kw_only=True):
    """Times are in seconds."""

    packet_bytes: int = MAX_PACKET_BYTES
    handshake_timeout: float = 10
    stall_timeout: float = 60
    """For a peer that stops mid-packet, stops reading, or stops answering a waiting client."""
    stored_objects: int = 1024
    """In each session's cache, and again in its table of objects."""
    stored_bytes: int = 16 * 1024 * 1024

    # For servers only.
    connections: int = 256
    sessions: int = 1024
    session_operations: int = 64
    operations: int = 1024
    """Running and queued, over all connections."""
    operation_bytes: int = 1024 * 1024 * 1024
    """Of those operations' bodies, together."""
    running: int = 256
    idle_timeout: float = 600
    lease: float = 30
    """For a cache entry that asks for none. Ten times this is the most that one may ask for."""
    resume_window: float = 120

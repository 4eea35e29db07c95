"""NNRP/1 in both roles, on TCP, TLS, Unix sockets, WebSocket and QUIC.

Below this are `wire` (the codec), `state` (the rules, with no I/O) and `raw` (bare packets on any
transport). Above it is `openai`, the OpenAI-compatible profile.
"""

from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.tls import ClientTls, ServerTls
from moorage.protocols.nnrp.client.connecting import Client, connect
from moorage.protocols.nnrp.client.operation import Operation
from moorage.protocols.nnrp.client.session import Session
from moorage.protocols.nnrp.errors import (
    ConnectionClosedError,
    DroppedError,
    ListenError,
    MalformedError,
    NnrpError,
    ProtocolError,
    RefusedError,
    StalledError,
    TooLargeError,
)
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.payload import Frame, Payload, Tensor
from moorage.protocols.nnrp.routes import (
    Candidate,
    NoRouteError,
    Policy,
    Probe,
    Provider,
    Rejection,
    Route,
)
from moorage.protocols.nnrp.server.request import Handler, Request, ServerSession
from moorage.protocols.nnrp.server.serving import Server, serve
from moorage.protocols.nnrp.state.client import Ticket

__all__ = [
    "Address",
    "Candidate",
    "Client",
    "ClientTls",
    "ConnectionClosedError",
    "DroppedError",
    "Frame",
    "Handler",
    "Limits",
    "ListenError",
    "MalformedError",
    "NnrpError",
    "NoRouteError",
    "Operation",
    "Payload",
    "Policy",
    "Probe",
    "ProtocolError",
    "Provider",
    "RefusedError",
    "Rejection",
    "Request",
    "Route",
    "Server",
    "ServerSession",
    "ServerTls",
    "Session",
    "StalledError",
    "Tensor",
    "Ticket",
    "TooLargeError",
    "connect",
    "serve",
]

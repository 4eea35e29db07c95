"""Connectors: outside services that a command can use without holding their secrets.

These are the names that the author of a coded connector needs.
"""

from moorage.connectors.coded import CodedConnector, Context
from moorage.core.connector import (
    Connector,
    ConnectorError,
    ConnectorReply,
    ConnectorTool,
    NotSentError,
)

__all__ = [
    "CodedConnector",
    "Connector",
    "ConnectorError",
    "ConnectorReply",
    "ConnectorTool",
    "Context",
    "NotSentError",
]

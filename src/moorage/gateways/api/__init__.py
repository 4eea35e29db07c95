"""The HTTP API: the event protocol, and everything that a user interface needs around it."""

from moorage.gateways.api.application import Api

__all__ = ["Api"]

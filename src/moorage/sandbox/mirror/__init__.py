"""The sandbox that needs no namespaces: a private copy of the roots, kept in step with them."""

from moorage.sandbox.mirror.provider import MirrorProvider

__all__ = ["MirrorProvider"]

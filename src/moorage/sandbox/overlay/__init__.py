"""The Linux sandbox: warm namespaces, and a fresh overlay on the roots for each command."""

from moorage.sandbox.overlay.provider import OverlayProvider

__all__ = ["OverlayProvider"]

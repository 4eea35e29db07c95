"""A workspace store that keeps its history in memory. `WF-n` cites workspace-format.md."""

from .catalog import MemoryCatalog

__all__ = ["MemoryCatalog"]

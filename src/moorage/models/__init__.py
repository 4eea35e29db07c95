"""Adapters for language models: hosted ones, and one that runs in this process."""

from moorage.models.registry import ModelFactory, open_model

__all__ = ["ModelFactory", "open_model"]

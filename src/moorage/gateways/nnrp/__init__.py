"""A model behind NNRP."""

from moorage.gateways.nnrp.model import echo, model_handler

__all__ = ["echo", "model_handler"]

"""The browser page: static files that use nothing but the public API."""

from moorage.gateways.page.application import Page, sign_in_link

__all__ = ["Page", "sign_in_link"]

"""The suites for Refine clients and servers, and the checks of the makers' package."""

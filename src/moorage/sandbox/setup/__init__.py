"""The user's settings for git and package managers, carried into a sandbox without credentials."""

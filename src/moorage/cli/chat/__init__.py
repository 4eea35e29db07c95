"""An interactive conversation: its loop, its prompt and its slash commands."""

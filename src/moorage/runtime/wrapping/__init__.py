"""Running another program, such as an agent or a shell, with checkpoints of its changes."""

"""What the runtime does differently when many machines share a workspace."""

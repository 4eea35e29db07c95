"""What a workspace lets its commands do with connectors. Loaded only when one is wanted."""

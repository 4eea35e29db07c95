"""Outside protocols: their messages, state machines and clients."""

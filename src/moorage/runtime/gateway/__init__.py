"""A command's one way out of its sandbox: a proxy for hosts, and programs that Moorage answers."""

"""The Refine server: writing checks for editors, over a private Unix socket."""

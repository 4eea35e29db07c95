"""The process that starts one command in a mirror, watches over it, and ends all that it began."""

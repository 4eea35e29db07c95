"""One report of a run, and the forms that are drawn from it."""

"""The loop in which a model decides and its commands are run."""

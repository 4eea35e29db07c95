"""Views of the event log, and of models and engines, for the outside world."""

"""The vocabulary that every other layer shares: events, effects, errors and interfaces."""

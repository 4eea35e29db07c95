"""Turns, transactions, policy and recovery, written against the core interfaces alone."""

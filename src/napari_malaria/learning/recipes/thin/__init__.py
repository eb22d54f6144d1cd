"""Trains the default method's four networks."""

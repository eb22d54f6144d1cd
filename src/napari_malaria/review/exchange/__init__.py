"""Marks in other programs' files."""

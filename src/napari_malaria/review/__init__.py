"""Readers' marks, counts, panels, exchange files and the report."""

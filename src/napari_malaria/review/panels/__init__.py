"""Blinded panels: several readers label the same cells, and those that they agree on become a dataset."""

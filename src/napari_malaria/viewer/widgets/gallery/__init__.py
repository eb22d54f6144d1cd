"""Thumbnails of cells, with the buttons and keys that decide them."""

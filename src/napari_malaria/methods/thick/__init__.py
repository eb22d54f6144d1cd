"""Thick films: white cells are found, and whatever might be a parasite is ranked for the reader."""

"""The docks of the two papers' methods."""

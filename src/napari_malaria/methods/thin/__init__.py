"""The default method: a gauge, a finder, a screen that clears most cells, and a classifier for the rest."""

"""The default method: a gauge, a finder, a preselector that clears most cells, and a classifier for the rest."""

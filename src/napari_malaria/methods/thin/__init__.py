"""The default method: an inspector, a finder, a preselector that clears most cells, and a classifier for the rest."""

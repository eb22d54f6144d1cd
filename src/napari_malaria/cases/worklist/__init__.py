"""The laboratory's cases in one list, and each patient's results in order."""

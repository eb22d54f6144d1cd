"""Training on a user's own cells. `run.train` is behind both the dock and the command."""

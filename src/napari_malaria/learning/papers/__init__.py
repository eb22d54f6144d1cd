"""Training for the networks of the two papers."""

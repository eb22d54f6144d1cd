"""The interpolation paper's experiments, and the comparisons that it lacks."""

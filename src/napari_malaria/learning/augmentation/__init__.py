"""More training pictures from the cells at hand: the paper's interpolations, and the classic changes."""

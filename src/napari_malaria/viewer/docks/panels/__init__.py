"""The Panels dock, and the window in which a reader works blind."""

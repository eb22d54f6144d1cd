"""The Cases dock: the laboratory's worklist."""

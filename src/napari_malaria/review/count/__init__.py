"""From calls on cells to a parasitaemia: written once, for the window, the command line and the report."""

"""One reader for each kind of file. `detection` picks it."""

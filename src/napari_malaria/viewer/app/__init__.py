"""Our own window."""

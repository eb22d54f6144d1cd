"""The docks that the manifest names."""

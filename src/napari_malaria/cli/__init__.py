"""The napari-malaria command."""

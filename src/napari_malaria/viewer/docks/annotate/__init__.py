"""The Annotate dock: the gallery, marking on the slide, and finding the way."""

"""The reader's workspace: gallery, decisions, and finding the way."""

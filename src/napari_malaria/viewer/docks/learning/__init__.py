"""The Augmentation and Train docks."""

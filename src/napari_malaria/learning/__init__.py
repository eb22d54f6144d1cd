"""Datasets, augmentation, training, experiments and the smear simulator."""

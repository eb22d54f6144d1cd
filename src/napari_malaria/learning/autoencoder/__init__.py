"""The stacked autoencoder that gives each cell 30 features. Only its training needs torch."""

from napari_malaria.learning.autoencoder.model import SHIPPED, Autoencoder, load_autoencoder

__all__ = ["SHIPPED", "Autoencoder", "load_autoencoder"]

"""Any file or folder as one slide."""

from napari_malaria.slides.opening import open_slide, slide_from_array
from napari_malaria.slides.slide import Level, Patch, Picture, Slide

__all__ = ["Level", "Patch", "Picture", "Slide", "open_slide", "slide_from_array"]

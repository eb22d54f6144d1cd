"""File > Open Sample."""

from typing import Any

from napari_malaria.learning.simulator import sample_path
from napari_malaria.slides import open_slide
from napari_malaria.viewer.reader import layer_data


def sample_layers() -> list[Any]:
    return [layer_data(open_slide(sample_path()))]

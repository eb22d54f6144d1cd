import numpy as np
import pytest

from napari_malaria.cases.details import Details
from napari_malaria.cells import Label
from napari_malaria.review.decisions import Review


@pytest.fixture
def read_case(analysed_slide):
    """A slide of which a reader has given every cell its true label."""

    def make(name="film.png", seed=0, parasitaemia=0.1, reader="Ann", species=("falciparum",), **specimen):
        slide, analysis, truth = analysed_slide(name, seed, parasitaemia)
        review = Review(slide, reader, analysis)
        review.decide_at(analysis.cells.image, analysis.cells.x, analysis.cells.y, [*map(Label, np.asarray(truth))])
        Details(slide, reader).change(specimen=specimen, remarks={"species": species if parasitaemia else ()})
        return slide

    return make

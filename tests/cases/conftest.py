import numpy as np
import pytest

from napari_malaria.cases.details import Details
from napari_malaria.cells import Label
from napari_malaria.review.decisions import Review


@pytest.fixture
def work_beside_the_slides(private_folders, monkeypatch):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")


@pytest.fixture
def html_only(monkeypatch):
    """Laying out a PDF is most of a report's time."""
    monkeypatch.setattr("napari_malaria.cases.report.pdf.CAN_PRINT", False)


@pytest.fixture
def read_case(analysed_slide):
    """A slide of which a reader has given every cell its true label."""

    def make(file="film.png", seed=0, parasitaemia=0.1, reader="Ann", species=("falciparum",), **specimen):
        slide, analysis, truth = analysed_slide(file, seed, parasitaemia)
        review = Review(slide, reader, analysis)
        review.decide_at(analysis.cells.image, analysis.cells.x, analysis.cells.y, [*map(Label, np.asarray(truth))])
        Details(slide, reader).change(specimen=specimen, remarks={"species": species if parasitaemia else ()})
        return slide

    return make

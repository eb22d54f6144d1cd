"""An analysis as data: from arrays, into tables, and in a notebook."""

import inspect
import io
import pickle
from dataclasses import replace

import dask.array
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage.measure import regionprops_table

import napari_malaria
from napari_malaria import InputError, analyze
from napari_malaria.analysis.export import write_results
from napari_malaria.analysis.measurements import shapes
from napari_malaria.cells import Cells, Label, is_infected
from napari_malaria.cells.table import directions
from napari_malaria.learning.simulator import simulate
from napari_malaria.learning.simulator import smear as simulator
from napari_malaria.methods.thin.classifier import CLASSIFIER


@pytest.fixture(scope="module")
def analysis(smear):
    return analyze(smear.image, microns_per_pixel=0.125)


def test_arrays_and_pyramids_of_any_kind_give_the_same_cells(smear):
    pixels = smear.image[:500, :500]
    lazy = dask.array.from_array(pixels, (256, 256, 3))
    plain = analyze(pixels, model=str(CLASSIFIER)).tally
    assert plain.red_cells > 30 and analyze([lazy, lazy[::2, ::2]]).tally == analyze(pixels / 255).tally == plain


@pytest.mark.parametrize("given", [np.zeros((50, 50)), None, [1, 2]])
def test_what_is_no_picture_is_refused(given):
    with pytest.raises(InputError, match="RGB"):
        analyze(given)


def test_the_files_hold_what_the_tables_do(analysis, tmp_path):
    cells = analysis.cells.with_columns(depth=np.linspace(-1e7, 0.3, len(analysis.cells)), _private=1)
    analysis = replace(analysis, cells=cells, images=('a "film", é',))
    write_results(analysis, tmp_path)
    table, written = analysis.to_dataframe(), pd.read_csv(tmp_path / "cells.csv")
    pd.testing.assert_frame_equal(written, table.astype({"counted": int}), check_dtype=False, atol=0.51)
    assert written.score.to_numpy() == pytest.approx(table.score, abs=1e-8) and "_private" not in table
    assert written.depth.to_numpy() == pytest.approx(table.depth, abs=1e-3)
    assert table.diameter_um.median() == pytest.approx(56 * 0.125, rel=0.05)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "fields.csv"), analysis.by_field(), check_dtype=False)
    assert analysis.by_field().red_cells.tolist() == [analysis.tally.red_cells]


def test_an_unknown_scale_gives_no_microns(smear):
    assert analyze(smear.image[:400, :400]).to_dataframe().filter(like="_um").isna().all(axis=None)


@pytest.mark.parametrize("length", [20, 30, 40])
def test_an_ellipse_has_its_own_shape(length):
    across, down = directions().T
    measured = shapes(Cells.at([0], [0], [1 / np.hypot(across / length, down / 20)]))
    assert measured["area"] == pytest.approx(np.pi * length * 20, rel=0.01)
    assert measured["elongation"] == pytest.approx(length / 20, rel=0.02)
    assert measured["circularity"] == pytest.approx({20: 1, 30: 0.94, 40: 0.84}[length], abs=0.03)


def test_sizes_are_the_simulators(paired, monkeypatch):
    painted, paint = [], simulator.parasite
    monkeypatch.setattr(simulator, "parasite", lambda *words: painted.append(paint(*words)) or painted[-1])
    smear = simulate(1100, 900, diameter=64, seed=21, parasitaemia=0.3, with_mask=True)
    analysis = analyze(smear.image)
    table, truth = analysis.to_dataframe(), regionprops_table(smear.mask, properties=["area"])["area"]
    rows, found = paired(smear.cells[: len(truth)], analysis.cells, 8)
    assert np.median(abs(table.area.to_numpy()[found] / truth[rows] - 1)) < 0.05

    sick = smear.cells[is_infected(smear.cells.label)]
    rows, found = paired(sick, analysis.cells, 12)
    ratios = table.parasite_area.to_numpy()[found] / np.array([(each.clearing > 0.06).sum() for each in painted])[rows]
    assert np.isfinite(ratios).sum() > 25 and np.nanmedian(abs(ratios - 1)) < 0.25
    assert (table.parasites[table.label == Label.SCHIZONT.key] == 1).all()
    assert table.parasites[table.label == Label.RED_CELL.key].isna().all()


def test_a_notebook_gets_a_short_text_and_a_picture(analysis):
    assert len(repr(analysis)) < 250 and f"{analysis.tally.red_cells} red cells" in repr(analysis)
    assert Image.open(io.BytesIO(analysis._repr_png_())).width == 720
    page = replace(analysis, warnings=("<script>",))._repr_html_()
    assert "<img" in page and "<script>" not in page
    assert pickle.loads(pickle.dumps(analysis)).tally == analysis.tally


def test_the_public_names_are_listed():
    assert {"analyze", "open_slide", "open_review", "Analysis"} <= set(dir(napari_malaria))
    assert all(getattr(napari_malaria, name) for name in napari_malaria.__all__)


def test_a_notebook_can_show_the_signature_of_each_method():
    assert all(
        inspect.signature(method) for _, method in inspect.getmembers(napari_malaria.Analysis, inspect.isfunction)
    )

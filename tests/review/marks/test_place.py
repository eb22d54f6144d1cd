import shutil
from pathlib import Path

import numpy as np
import pytest

from napari_malaria.geometry import Box
from napari_malaria.review.navigation import Place, SeenArea, Sweep
from napari_malaria.review.readers import Preferences

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("size", [(300, 200), (999, 90), (2000, 2000)])
def test_a_sweep_sees_everything_in_neighbouring_steps(slide, size):
    sweep, coverage = Sweep(slide.pictures[0].bounds, *size), SeenArea(slide.pictures[0])
    centres = np.array([sweep.centre(field) for field in range(len(sweep))])
    for field in range(len(sweep)):
        coverage.look(sweep.box(field))
    assert coverage.share == 1
    assert (np.abs(np.diff(centres, axis=0)) < size).all()
    assert sweep.field_at(*centres.T).tolist() == list(range(len(sweep)))


def test_what_was_seen_is_kept_for_each_reader(slide):
    coverage = SeenArea(slide.pictures[0])
    coverage.look(Box(-50, -50, 500, 400))
    Place(seen={"film": coverage.packed}).save(slide, "A")
    assert SeenArea(slide.pictures[0], Place.load(slide, "A").seen["film"]).share == pytest.approx(0.25, abs=0.02)
    assert not Place.load(slide, "B").seen
    assert SeenArea(slide.pictures[0], "AA?").share == 0


def test_the_first_formats_still_open_and_newer_ones_are_left_alone(tmp_path):
    assert Place.read(STORED / "place-v1.json").centre.x == 12.5
    assert Preferences.read(STORED / "reader-v1.json").reader == "first reader"
    path = shutil.copy(STORED / "reader-v1.json", tmp_path / "reader.json")
    path.write_text(newer := '{"version": 2, "reader": {"name": "A"}}')
    Preferences.read(path).write(path)
    assert path.read_text() == newer

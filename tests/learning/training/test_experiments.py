import json
from pathlib import Path

import numpy as np
import pytest

from napari_malaria.errors import InputError
from napari_malaria.learning.cutouts import Cutout, class_folders
from napari_malaria.learning.experiments.charts import save_charts, tables
from napari_malaria.learning.experiments.results import PUBLISHED, ExperimentPlan, Results
from napari_malaria.learning.experiments.run import interpolated, originals, run_experiments
from napari_malaria.progress import Cancelled

TINY = ExperimentPlan(infected=10, normal=10, ks=(0.5,), seeds=(0,), steps=2, growth=1)


class Numbered(Cutout):
    """A flat picture whose level tells its patient."""

    def pixels(self):
        return np.full((4, 4, 3), 20 + int(self.patient), np.uint8)


def test_the_datasets_have_the_papers_sizes_and_share_no_patient():
    cutouts = [Numbered(Path(), label, str(row % 40)) for label in (1, 6) for row in range(4000)]
    first, second = originals(cutouts, 400, 1000, seed=0)
    parts = [*first, *second]
    assert [np.bincount(part.infected).tolist() for part in parts] == [[800, 320], [200, 80]] * 2
    patients = [set(part.crops[:, 25, 25, 0]) for part in parts]
    assert sum(map(len, patients)) == len(set().union(*patients))
    third = interpolated(first, "spatial", 10, 0, None)(0)
    assert [np.bincount(part.infected).tolist() for part in third] == [[8000, 3200], [2000, 800]]
    assert set(third.validation.crops[:, 25, 25, 0]) <= patients[1]


def test_a_stopped_run_resumes_to_the_same_results(nih_folder, tmp_path):
    def stop(done, total):
        if done == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        run_experiments(nih_folder, tmp_path / "stopped", TINY, progress=stop)
    seen = []
    resumed = run_experiments(nih_folder, tmp_path / "stopped", TINY, progress=lambda done, _: seen.append(done))
    assert min(seen) == 3
    assert resumed == run_experiments(nih_folder, tmp_path / "whole", TINY)
    assert len(resumed.measures) == 8 + 2 * 5
    save_charts(resumed, tmp_path)
    assert {file.name for file in tmp_path.glob("*.png")} == {"figure-8.png", "figure-9.png", "choice.png"}
    with pytest.raises(InputError, match="other cells or settings"):
        run_experiments(nih_folder, tmp_path / "stopped", TINY, leave_out={class_folders(nih_folder)[0].path.name})


def test_too_few_cells_get_a_message(nih_folder, tmp_path):
    with pytest.raises(InputError, match="Too few infected cells"):
        run_experiments(nih_folder, tmp_path)


def test_a_newer_results_file_is_refused_untouched(nih_folder, tmp_path):
    newer = json.dumps(json.loads(PUBLISHED.read_text()) | {"version": 2})
    (tmp_path / "results.json").write_text(newer)
    with pytest.raises(InputError, match="newer napari-malaria"):
        run_experiments(nih_folder, tmp_path)
    assert (tmp_path / "results.json").read_text() == newer


def test_results_of_release_1_open_and_are_drawn(tmp_path):
    results = Results.read(Path(__file__).parent / "stored" / "results-v1.json")
    assert results.plan == ExperimentPlan() and results.spread("figure 8", "spatial", 0).mean == pytest.approx(
        0.95, abs=0.001
    )
    assert "| Feature, ours | 93.5 (88.9 to 96.2)" in tables(results)


def test_the_manual_shows_the_run_that_ships():
    results = Results.read()
    page = (Path(__file__).parents[3] / "docs/experiments.md").read_text("utf-8")
    assert len(results.measures) == len(results.plan.seeds) * (8 + 10 * len(results.plan.ks))
    assert all(table in page for table in tables(results).split("\n\n"))

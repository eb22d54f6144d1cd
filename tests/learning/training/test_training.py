import shutil
from typing import get_args

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import mannwhitneyu

from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Label, is_infected
from napari_malaria.cli.commands import learning as commands
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.learning.augmentation.mixing import Augmentation
from napari_malaria.learning.autoencoder import load_autoencoder
from napari_malaria.learning.dataset import load_cells
from napari_malaria.learning.marked_fields import UNKNOWN, fully_marked_area, marked_fields
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.splitting import set_aside
from napari_malaria.learning.training.outcome import HeldOutCalls, TrainingOutcome
from napari_malaria.learning.training.run import train
from napari_malaria.learning.training.settings import ModelName, Training, threshold_file
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.classifier import CLASSIFIER
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.progress import Cancelled
from napari_malaria.review.decisions import Review

BRIEF = Training(model="lenet5", steps=4)


def mark(slide, analysis, labels, reader="First reader"):
    review = Review(slide, reader, analysis)
    for label in np.unique(labels):
        review.decide(np.flatnonzero(labels == label), Label(label))


@pytest.mark.parametrize("seed", range(4))
def test_no_patient_is_on_both_sides_and_both_classes_are(seed):
    patients = np.repeat(list("abcdefg"), [50, 5, 30, 12, 40, 8, 20])
    infected = np.isin(patients, ["b", "c"])
    aside, by_patient = set_aside(patients.tolist(), infected, 0.2, seed)
    assert by_patient
    assert not set(patients[aside]) & set(patients[~aside])
    assert set(infected[aside]) == set(infected[~aside]) == {True, False}


def test_the_auc_is_the_rank_statistic_even_with_ties(rng):
    truth = rng.random(200) < 0.3
    scores = (rng.random(200) + 0.4 * truth).round(1)
    calls = HeldOutCalls(truth, scores > 0.7, scores, ~truth)
    assert calls.auc == pytest.approx(
        mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum()
    )
    assert calls.confusion[0].tolist() == [(truth & calls.called).sum(), (truth & ~calls.called).sum()]


def log_odds(slide, model, wanted):
    found = analyze(slide, model=model, cell_diameter=40).cells
    nearest = np.hypot(found.x - wanted.x[:, None], found.y - wanted.y[:, None]).argmin(axis=1)
    return logit(found.score[nearest].astype(float).clip(1e-9, 1 - 1e-7))


def test_fine_tuning_learns_a_readers_corrections_for_their_own_stain_alone(analysed_slide, tmp_path):
    slide, analysis, truth = analysed_slide(parasitaemia=0.45, false_alarms=0)
    # This reader holds that gametocytes and schizonts are artefacts, as the shipped model never would.
    disputed = np.isin(truth, [Label.GAMETOCYTE, Label.SCHIZONT])
    mark(slide, analysis, np.where(disputed, Label.ARTEFACT, truth))
    shipped = CLASSIFIER.read_bytes()
    outcome = train([slide.path], tmp_path / "mine.onnx", Training(steps=60))

    before = log_odds(slide, None, analysis.cells)
    fall = before - log_odds(slide, outcome.path, analysis.cells)
    assert fall[disputed].mean() > max(fall[is_infected(truth) & ~disputed].mean(), 0) + 0.5
    moved = (before - log_odds(slide, threshold_file(outcome.path), analysis.cells))[disputed & (abs(before) < 9)]
    assert np.median(moved) > 0 and np.subtract(*np.percentile(moved, (75, 25))) < np.median(moved)
    assert "fields of the same slide" in outcome.warnings[0]
    assert outcome.new.truth.sum() == (is_infected(truth) & ~disputed).sum() and outcome.new.healthy[1] > 1000
    assert network(outcome.path).card["result"] == outcome.new.summary()
    assert b"film.png" not in outcome.path.read_bytes()
    assert CLASSIFIER.read_bytes() == shipped

    slate = Stain(light=(228, 228, 220), haemoglobin=(0.85, 0.75, 0.40))
    elsewhere = simulate(400, 400, diameter=40, parasitaemia=0.3, stain=slate).image
    ours, theirs = (analyze(elsewhere, model=model, cell_diameter=40).cells for model in (outcome.path, None))
    assert is_infected(theirs.label).sum() > 5 and np.array_equal(ours.score, theirs.score)


def test_unmarked_cells_are_negatives_only_where_a_field_is_fully_marked(analysed_slide):
    slide, analysis, truth = analysed_slide(parasitaemia=0.3, false_alarms=0)
    review = Review(slide, "Reader", analysis)
    review.decide(np.flatnonzero(is_infected(truth)), Label.INFECTED)
    assert load_cells([slide]).infected.all()
    assert len(load_cells([slide], fully_marked=True)) == len(truth)
    review.store.change("Fully marked", [fully_marked_area(slide, Region.box(0, 0, 320, 480))])
    assert (~load_cells([slide]).infected).sum() == (~is_infected(truth) & (analysis.cells.x < 320)).sum()

    found = [field.checked(DefaultMethod()) for field in marked_fields(slide, review.store.items)]
    assert sum(one.marked.sum() for one in found) == is_infected(truth).sum()
    assert all(np.array_equal(one.truth == UNKNOWN, ~one.marked & (one.cells.x > 320)) for one in found)
    with pytest.raises(InputError, match="but Reader did"):
        load_cells([slide], "Raeder", fully_marked=True)


def calls(found, alarms, healthy=0):
    """Of 30 infected cells and 300 others."""
    rows = np.arange(330)
    called = (rows < found) | (rows >= 330 - alarms)
    return HeldOutCalls(rows < 30, called, np.where(rows < 30, 0.4, 0.1) + 0.2 * called, rows < 0, (healthy, 2000))


@pytest.mark.parametrize(
    ("new", "threshold", "best", "said"),
    [
        (calls(28, 1), calls(26, 1), "threshold", "Only the threshold"),
        (calls(28, 0), calls(18, 0), "new", "new model is better"),
        (calls(30, 40), calls(15, 0), "current", "it is better"),
        (calls(30, 0, healthy=9), calls(30, 0, healthy=9), "current", "healthy blood"),
        (calls(18, 0), calls(17, 0), "current", "can't tell"),
    ],
)
def test_the_verdict_weighs_false_alarms_and_prefers_the_smaller_change(new, threshold, best, said, tmp_path):
    outcome = TrainingOutcome(Training(), tmp_path, {}, [], new, calls(15, 0), [], [], threshold)
    assert outcome.best == best and said in outcome.verdict()


def test_the_command_tunes_on_cut_outs_by_patient(run, nih_folder, tmp_path):
    said = run("train --out mine.onnx --steps 5 --augmentation none", nih_folder)
    assert "cross-validation by patient" in said and "Acts on: every film" in said
    assert "Threshold moved: found" in said and (tmp_path / "mine-threshold.onnx").exists()


def test_marks_need_one_reader(analysed_slide):
    slide, analysis, truth = analysed_slide()
    with pytest.raises(InputError, match="has no marks"):
        load_cells([slide.path])
    mark(slide, analysis, truth[:5])
    mark(slide, analysis, np.array([Label.RING, Label.UNSURE]), "Second reader")
    with pytest.raises(InputError, match="name one reader"):
        load_cells([slide.path])
    assert load_cells([slide.path, slide], "Second reader").labels.tolist() == [Label.RING]


def test_the_command_trains_lenet_on_nihs_layout(run, nih_folder, tmp_path):
    line = "train --out lenet.onnx --model lenet5 --steps 100"
    assert "Split: by patient" in run(line, nih_folder)
    assert float(network(tmp_path / "lenet.onnx").card["result"].split()[-1]) > 0.85
    assert (tmp_path / "lenet.onnx.png").exists()
    assert "Trained on: " in run("card lenet.onnx")
    assert "already exists" in run(line, nih_folder, status=2)


def test_a_seed_decides_the_model(nih_folder, tmp_path):
    first, again, other = (
        train(
            [nih_folder], tmp_path / "m.onnx", Training(model="lenet5-red", augmentation="feature", steps=3, seed=seed)
        )
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first.new.scores, again.new.scores)
    assert first.history != other.history


@pytest.mark.parametrize(("published", "channels"), [(False, 3), (True, 1)])
def test_an_autoencoder_trains_and_reloads(nih_folder, tmp_path, published, channels):
    settings = Training(model="autoencoder", steps=12, published=published)
    outcome = train([nih_folder], tmp_path / "own.safetensors", settings)
    losses = [step.validation.loss for step in outcome.history if step.validation]
    assert min(losses) < losses[0]
    assert load_autoencoder(outcome.path).channels == channels
    assert load_autoencoder(outcome.path).card["steps"] == str(len(outcome.history))


def test_cancel_keeps_the_old_file(nih_folder, tmp_path):
    def cancel(step):
        raise Cancelled

    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(Cancelled):
        train([nih_folder], tmp_path / "m.onnx", BRIEF, on_step=cancel)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("kept", "message"), [(0, "All .* are uninfected"), (3, "Too few cells: 3 infected")])
def test_one_class_or_too_few_cells_get_a_message(nih_folder, tmp_path, kept, message):
    folder = shutil.copytree(nih_folder, tmp_path / "cells")
    for file in sorted(folder.glob("Parasitized/*.png"))[kept:]:
        file.unlink()
    with pytest.raises(InputError, match=message):
        train([folder], tmp_path / "m.onnx", BRIEF)


def test_an_unreadable_picture_is_named(nih_folder, tmp_path):
    folder = shutil.copytree(nih_folder, tmp_path / "cells")
    (folder / "Uninfected/broken.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"broken\.png: not a picture"):
        train([folder], tmp_path / "m.onnx", BRIEF)


def test_a_download_that_holds_every_cell_twice_counts_each_once(nih_folder, cells, tmp_path):
    folder = shutil.copytree(nih_folder, tmp_path / "cell_images")
    shutil.copytree(nih_folder, folder / "cell_images")
    assert len(load_cells([folder])) == len(cells)


def test_the_shipped_model_is_never_replaced(nih_folder):
    with pytest.raises(InputError, match="never replaced"):
        train([nih_folder], CLASSIFIER)


def test_the_commands_offer_every_choice():
    assert get_args(commands.ModelName) == get_args(ModelName)
    assert get_args(commands.Augmentation) == get_args(Augmentation)

import shutil
from typing import get_args

import numpy as np
import pytest
import torch
from scipy.special import logit
from scipy.stats import mannwhitneyu

from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Label, is_infected
from napari_malaria.cli.commands import learning as commands
from napari_malaria.errors import InputError
from napari_malaria.learning.augmentation.mixing import Augmentation
from napari_malaria.learning.autoencoder import load_autoencoder
from napari_malaria.learning.dataset import load_cells
from napari_malaria.learning.recipes.thin.train_classifier import shipped_classifier
from napari_malaria.learning.splitting import set_aside
from napari_malaria.learning.training.outcome import HeldOutCalls
from napari_malaria.learning.training.run import train
from napari_malaria.learning.training.settings import ModelName, Training
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.classifier import CLASSIFIER, evidence
from napari_malaria.methods.thin.crops import stain_maps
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
    calls = HeldOutCalls(truth, scores > 0.7, scores)
    assert calls.auc == pytest.approx(
        mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum()
    )
    assert calls.confusion[0].tolist() == [(truth & calls.called).sum(), (truth & ~calls.called).sum()]


def test_fine_tuning_learns_a_readers_corrections_and_analyse_takes_the_file(analysed_slide, tmp_path):
    slide, analysis, truth = analysed_slide(parasitaemia=0.45, false_alarms=0)
    # This reader holds that gametocytes and schizonts are artefacts, as the shipped model never would.
    disputed = np.isin(truth, [Label.GAMETOCYTE, Label.SCHIZONT])
    mark(slide, analysis, np.where(disputed, Label.ARTEFACT, truth))
    shipped = CLASSIFIER.read_bytes()
    outcome = train([slide.path], tmp_path / "mine.onnx", Training(steps=60))

    def log_odds(model):
        found, wanted = analyze(slide, method=DefaultMethod(model=model), cell_diameter=40).cells, analysis.cells
        nearest = np.hypot(found.x - wanted.x[:, None], found.y - wanted.y[:, None]).argmin(axis=1)
        return logit(found.score[nearest].astype(float).clip(1e-9, 1 - 1e-7))

    fall = log_odds(None) - log_odds(outcome.path)
    assert fall[disputed].mean() > max(fall[is_infected(truth) & ~disputed].mean(), 0) + 0.5
    assert "one patient or slide" in outcome.warnings[0]
    assert any(step.validation for step in outcome.history)
    assert network(outcome.path).card["result"] == outcome.new.summary()
    assert b"film.png" not in outcome.path.read_bytes()
    assert CLASSIFIER.read_bytes() == shipped


def test_a_tuned_file_keeps_its_answers_on_a_stronger_stain_than_it_saw(nih_folder, tmp_path):
    outcome = train([nih_folder], tmp_path / "mine.onnx", Training(steps=1))
    cells = outcome.held_out[outcome.held_out.infected]
    maps = 2 * stain_maps(cells.colours)
    with torch.no_grad():
        exact = shipped_classifier()(torch.tensor(cells.pictures), torch.tensor(maps)).numpy()
    (packed,) = network(outcome.path).in_batches(cells.pictures, maps, size=16)
    assert np.abs(evidence(packed) - evidence(exact)).mean() < 0.8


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


def test_an_autoencoder_trains_and_reloads(nih_folder, tmp_path):
    outcome = train([nih_folder], tmp_path / "own.safetensors", Training(model="autoencoder", steps=12, emphasis=False))
    losses = [step.validation.loss for step in outcome.history if step.validation]
    assert min(losses) < losses[0]
    assert not load_autoencoder(outcome.path).emphasis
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

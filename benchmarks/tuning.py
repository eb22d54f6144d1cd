"""Tunes on half of a source's labelled fields, and scores the other half and `chula`: `python -m benchmarks.tuning`."""

import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from napari_malaria import analyze, open_slide
from napari_malaria.cells import INFECTED, Label, is_infected
from napari_malaria.learning.fields import Field, Split, labelled_fields
from napari_malaria.learning.scoring import measures, outcomes
from napari_malaria.learning.training.run import train
from napari_malaria.learning.training.settings import Training, threshold_file
from napari_malaria.review.marks import Anchors, Mark
from napari_malaria.review.readers import open_marks

LABELS = {label.key: label for label in INFECTED} | {"difficult": Label.UNSURE}


def marked_copy(fields: list[Field], folder: Path) -> Path:
    folder.mkdir()
    for field in fields:
        shutil.copy(field.path, folder)
    slide = open_slide(folder)
    marks = [
        Mark(x, y, LABELS[label], **Anchors(slide).anchor(slide.names.index(field.path.name)))
        for field in fields
        for x, y, label in field.labels[["x", "y", "label"]].itertuples(index=False)
        if label in LABELS
    ]
    open_marks(slide, "Labels").change("Labels", marks)
    return folder


def scored(fields: list[Field], model: Path | None) -> dict[str, float]:
    table = outcomes((field, analyze(field.path, model=model).cells) for field in fields)
    infected, called = (column.isin([label.key for label in INFECTED]) for column in (table.truth, table.call))
    counts = {
        "infected": infected.sum(),
        "found": (infected & called).sum(),
        "false alarms": (called & ~infected).sum(),
    }
    return {"AP": round(measures(table)["infected_ap"], 3), **counts}


def main(source: str = "buckelew", split: Split = "test") -> None:
    data, rows = Path(os.environ["NAPARI_MALARIA_DATA"]), []
    fields, healthy = labelled_fields(data, source, split), open_slide(data / "fields" / split / "chula" / "images")

    def alarms(model: Path | None) -> int:
        return int(is_infected(analyze(healthy, model=model).cells.label).sum())

    usual = alarms(None)
    with TemporaryDirectory() as scratch:
        for half in 0, 1:
            folder, start = marked_copy(fields[half::2], Path(scratch) / str(half)), time.process_time()
            outcome = train([folder], folder.with_suffix(".onnx"), Training(fully_marked=True))
            print(f"{time.process_time() - start:.0f} s of CPU.", *outcome.comparison(), outcome.verdict(), sep="\n")
            for name, model in ("shipped", None), ("threshold", threshold_file(outcome.path)), ("tuned", outcome.path):
                figures = scored(fields[1 - half :: 2], model)
                rows.append({"tuned on": half, "model": name, **figures, "on chula": alarms(model) if model else usual})
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])  # type: ignore[arg-type]

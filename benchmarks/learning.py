"""The k slider's step, the lazy sequence of interpolations, and fine-tuning on a hundred corrections."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import Row, seconds
from napari_malaria.cells import Label, is_infected
from napari_malaria.learning.augmentation.mixing import Interpolations, Mixer
from napari_malaria.learning.augmentation.preview import PairPreview, simulated_pair
from napari_malaria.learning.simulator import simulate
from napari_malaria.learning.training.run import train
from napari_malaria.methods.papers.crops import crops_of_cells
from napari_malaria.review.marks import Mark
from napari_malaria.review.readers import open_marks
from napari_malaria.slides import open_slide

PICTURES = 1000


def run(scratch: Path) -> list[Row]:
    preview = PairPreview(*simulated_pair())
    step = seconds(lambda: [preview.pictures(domain, [0.37]) for domain in preview.strips], 50)
    rows = [Row("The three pictures at a new k, before painting", f"{1000 * step:.1f} ms")]

    smear = simulate(1024, 768, diameter=60, parasitaemia=0.3, lookalikes=0)
    pairs = Interpolations(Mixer(crops_of_cells(smear.image, smear.cells), "feature"))
    together = seconds(lambda: pairs.pictures(range(PICTURES)), 3)
    singly = seconds(lambda: [pairs[index] for index in range(PICTURES)])
    what = f"{PICTURES:,} feature interpolations"
    rows.append(Row(what, f"{together:.2f} s", f"one at a time: {singly:.2f} s", f"{singly / together:.1f}×"))

    path, cells = scratch / "corrected.png", smear.cells[:100]
    Image.fromarray(smear.image).save(path)
    labels = np.where(is_infected(cells.label), Label.INFECTED, Label.RED_CELL)
    marks = [Mark(float(x), float(y), Label(label)) for x, y, label in zip(cells.x, cells.y, labels, strict=True)]
    open_marks(open_slide(path), "Benchmark").change("Corrections", put=marks)
    tuning = seconds(lambda: train([path], scratch / "tuned.onnx"))
    return [*rows, Row("Fine-tuning on 100 corrections, with its comparison", f"{tuning:.0f} s")]

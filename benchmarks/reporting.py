"""The count over a million cells, their report, and a panel drawn from them."""

from pathlib import Path

import numpy as np

from benchmarks.measure import Row, seconds
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cases.details import Details, patient_of
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.report.signing import ReportDraft
from napari_malaria.cells import Cells, Label, Tally, is_infected
from napari_malaria.learning.simulator import sample_path
from napari_malaria.review.decisions import Review
from napari_malaria.review.panels.plan import Design
from napari_malaria.review.panels.sampling import create_panel
from napari_malaria.slides import open_slide

CELLS = 1_000_000


def run(scratch: Path) -> list[Row]:
    slide, rng = open_slide(sample_path()), np.random.default_rng(0)
    x, y = rng.random((2, CELLS)) * np.array(slide.pictures[0].box[2:])[:, None]
    label = np.where(rng.random(CELLS) < 0.05, Label.RING, Label.RED_CELL)
    analysis = Analysis(Cells.at(x, y, 30, label, 0.1), tuple(slide.names), cell_diameter_px=60)
    save_analysis(slide, analysis)
    review, details = Review(slide, "Reader", analysis), Details(slide, "Reader")
    review.accept(np.flatnonzero(is_infected(label))[:200])

    tally = seconds(lambda: Tally.of(analysis.cells.label[analysis.cells.counted]), 9)
    count = seconds(lambda: (review.merged.update([]), Findings.of(review.merged, details)), 9)
    report = seconds(lambda: ReportDraft.of(review.merged, details).report(), 3)
    panel = seconds(lambda: create_panel(scratch / "panel", [slide], Design(seed=0), patient_of=patient_of))
    size = np.mean([file.stat().st_size for file in (scratch / "panel" / "readers").iterdir()])
    return [
        Row(
            "Count a million cells",
            f"{1000 * count:.0f} ms",
            f"{1000 * tally:.0f} ms to tally",
            f"{count / tally:.1f} times the time",
        ),
        Row("Their report, as PDF and HTML", f"{report:.2f} s"),
        Row("Draw a panel of 1,000 from them", f"{panel:.1f} s; {size / 1e6:.1f} MB a reader"),
    ]

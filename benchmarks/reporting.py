"""The count over a million cells, their report, a panel drawn from them, and a worklist of many cases."""

import json
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.measure import Row, seconds
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cases.details import Details, patient_of
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.record import Record
from napari_malaria.cases.report.signing import ReportDraft
from napari_malaria.cases.worklist.index import Worklist
from napari_malaria.cases.worklist.row import search
from napari_malaria.cells import Cells, Label, Tally, is_infected
from napari_malaria.files import data_folder
from napari_malaria.learning.simulator import sample_path
from napari_malaria.review.decisions import Review
from napari_malaria.review.panels.plan import Design
from napari_malaria.review.panels.sampling import create_panel
from napari_malaria.slides import open_slide
from napari_malaria.slides.work_folder import remember_place

CELLS = 1_000_000
CASES = 10_000


def run(scratch: Path) -> list[Row]:
    with mock.patch("platformdirs.user_data_path", return_value=scratch / "data"):  # not among the user's own cases
        return _rows(scratch)


def _rows(scratch: Path) -> list[Row]:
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
        *worklist(scratch / "cases", ReportDraft.of(review.merged, details).record),
    ]


def worklist(place: Path, record: Record) -> list[Row]:
    """Signed cases, two to a patient. The peer only reads each one's record, as a list without an index must."""
    written = []
    for number in range(CASES):
        specimen = record.specimen.changed(identifier=f"S{number}", patient=f"P{number // 2}")
        signed = record.changed(specimen=specimen, fingerprint=f"{number:016x}", signed=True, preliminary=False)
        work, listing = place / f"{number}.svs.malaria", data_folder() / "patients" / str(number // 2)
        about = json.dumps({"version": 1, "fingerprint": signed.fingerprint, "name": f"{number}.svs"})
        texts = {work / "slide.json": about, work / "specimen.json": specimen.model_dump_json()}
        texts |= dict.fromkeys([work / "reports/1/record.json", listing / f"{number}.json"], signed.model_dump_json())
        for file, text in texts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        written += [work, work / "reports", listing]
    for folder in written:  # as if made some time ago
        os.utime(folder, (time.time() - 60,) * 2)
    remember_place(place)
    built = seconds(lambda: Worklist().refresh())
    listed, rows = seconds(lambda: Worklist().refresh(), 3), Worklist().rows
    peer = seconds(lambda: [json.loads(file.read_bytes()) for file in place.glob("*/reports/1/record.json")], 3)
    found = seconds(lambda: search(rows, "p4321 signed"), 9)
    return [
        Row(
            f"List {len(rows):,} cases",
            f"{listed:.2f} s",
            f"{peer:.2f} s to read their records",
            f"{listed / peer:.1f} times the time",
        ),
        Row("Search them", f"{1000 * found:.0f} ms"),
        Row("Build their index again", f"{built:.1f} s"),
    ]

"""Drawing a new panel's cells from slides."""

import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from uuid import uuid4

import numpy as np

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Cells, is_infected
from napari_malaria.errors import InputError
from napari_malaria.files import put_in_place, scratch_beside
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.progress import Cancelled, Progress, unwatched
from napari_malaria.review.merged import USUAL_DIAMETER_PX
from napari_malaria.review.panels.packet import PLAN
from napari_malaria.review.panels.panel import PICTURES, Panel
from napari_malaria.review.panels.plan import Design, Origin, PanelPlan, assign
from napari_malaria.review.snapshots import as_jpeg, encoded, snapshot
from napari_malaria.slides import Picture, Slide

BATCH = 64


def create_panel(
    folder: Path,
    slides: Sequence[Slide],
    design: Design,
    progress: Progress = unwatched,
    *,
    patient_of: Callable[[Slide], str],
) -> Panel:
    """Slides that were never analysed are analysed first. The folder appears whole or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: a new panel needs a new or empty folder")
    slides = list({slide.fingerprint: slide for slide in slides}.values())  # a cell drawn twice would count twice
    analyses = [load_analysis(slide) or _analysed(slide, progress) for slide in slides]
    rng = np.random.default_rng(design.seed)
    drawn = _draw(list(map(_whole_cells, slides, analyses, strict=True)), design, rng)
    if not (total := sum(map(len, drawn))):
        raise InputError(f"{', '.join(slide.name for slide in slides) or folder}: there are no cells to draw")

    with scratch_beside(folder) as whole:
        origins: list[Origin] = []
        with zipfile.ZipFile(whole / PICTURES, "w") as pictures:
            for slide, name, analysis, cells in zip(slides, _distinct_names(slides), analyses, drawn, strict=True):
                patient, names = patient_of(slide), slide.names
                for image, batch in _batches(cells):
                    progress(len(origins), total)
                    _add_pictures(pictures, len(origins), slide.pictures[image], batch, _diameter(analysis))
                    origins += [
                        Origin(slide=name, patient=patient, image=names[image], x=round(x, 2), y=round(y, 2))
                        for x, y in zip(batch.x.tolist(), batch.y.tolist(), strict=True)
                    ]
        PanelPlan(id=uuid4().hex, cells=tuple(origins), assignments=assign(design, total, rng)).save(whole / PLAN)
        for number in range(len(design.readers)):
            Panel(whole).hand_out(number)
        folder.mkdir(exist_ok=True)
        for part in sorted(whole.iterdir(), key=lambda part: part.name == PLAN):  # the plan makes it a panel
            put_in_place(part, folder / part.name)
    return Panel(folder)


def _analysed(slide: Slide, progress: Progress) -> Analysis:
    analysis = analyze(slide, keep=True, progress=progress)
    if not analysis.finished:
        raise Cancelled
    return analysis


def _draw(tables: list[Cells], design: Design, rng: np.random.Generator) -> list[Cells]:
    """First the suspects' share, since a plain draw would hold few parasites; then from all the other cells."""
    free = [np.ones(len(cells), bool) for cells in tables]

    def take(wanted: int, eligible: list[np.ndarray]) -> int:
        quotas = _even_shares(wanted, [int(mask.sum()) for mask in eligible])
        for left, mask, quota in zip(free, eligible, quotas, strict=True):
            left[rng.choice(np.flatnonzero(mask), quota, replace=False)] = False
        return sum(quotas)

    suspects = take(round(design.cells * design.suspect_share), [is_infected(cells.label) for cells in tables])
    take(design.cells - suspects, free)
    return [cells[~left] for cells, left in zip(tables, free, strict=True)]


def _even_shares(wanted: int, available: list[int]) -> list[int]:
    """The same from each slide, so that one large slide does not make the dataset; others make up for a small one."""
    shares = [0] * len(available)
    for served, slide in enumerate(np.argsort(available, kind="stable")):
        shares[slide] = min(available[slide], (wanted - sum(shares)) // (len(available) - served))
    return shares


def _distinct_names(slides: Sequence[Slide]) -> list[str]:
    uses = Counter(slide.name for slide in slides)
    return [slide.name if uses[slide.name] == 1 else f"{slide.name} ({at + 1})" for at, slide in enumerate(slides)]


def _batches(cells: Cells) -> list[tuple[int, Cells]]:
    by_image = [(image, cells[cells.image == image]) for image in np.unique(cells.image).tolist()]
    return [(image, part[at : at + BATCH]) for image, part in by_image for at in range(0, len(part), BATCH)]


def _add_pictures(archive: zipfile.ZipFile, first: int, picture: Picture, cells: Cells, diameter: float) -> None:
    for at, cutout in enumerate(cut_outs(picture, cells)):
        archive.writestr(f"{first + at}.jpg", as_jpeg(snapshot(picture, cells.x[at], cells.y[at], diameter)))
        archive.writestr(f"{first + at}.png", encoded(cutout, "PNG", compress_level=1))


def _diameter(analysis: Analysis) -> float:
    return analysis.cell_diameter_px or USUAL_DIAMETER_PX


def _whole_cells(slide: Slide, analysis: Analysis) -> Cells:
    """The counted cells, without those that a picture's edge cuts: their parasite may lie beyond it."""
    cells, margin = analysis.cells, round(_diameter(analysis) / 2)
    x0, y0, x1, y1 = np.array([picture.box.grown(-margin) for picture in slide.pictures], np.float32)[cells.image].T
    return cells[cells.counted & (cells.x >= x0) & (cells.x < x1) & (cells.y >= y0) & (cells.y < y1)]

"""The count on an analysed thick film: the reader's parasites against the white cells. The machine gives no figure."""

import math
from dataclasses import dataclass

import numpy as np

from napari_malaria.cases.counts import Figure
from napari_malaria.cases.entries import ThickFilm
from napari_malaria.cells import Label, exact_interval, is_infected
from napari_malaria.review.merged import Merged
from napari_malaria.review.unseen import Unseen

# The gallery can't show what the machine never found. Each limit allows for this share: white cells that were missed
# lower the density, and parasites that were never a candidate raise it.
NEVER_FOUND = 0.15
FIELD_AREA = 1000  # of a 100x objective, in squares of a white cell's diameter


@dataclass(frozen=True)
class ThickCount:
    """Everything is over the counted area, except `parasites_outside`."""

    totals: ThickFilm  # with the parasites that a sample implies, and without the white cells that it rejects
    ratio: Figure | None  # parasites for each white cell; None with too few white cells
    confirmed: int  # asexual parasites
    unsure: int
    fields: int
    is_scan: bool  # then `fields` is how many views of a 100x objective its area equals
    candidates: int
    seen: int  # of the candidates
    white_cells_seen: int
    has_estimate: bool  # until then, the figure is only the least that there is
    left: int  # about how many decisions; 0 once the gallery has no more to ask
    checking_white_cells: bool
    parasites_outside: int

    @classmethod
    def of(cls, merged: Merged) -> ThickCount:
        cells, queue, reviewed = merged.cells, merged.thick_queue, merged.reviewed
        inside = cells.thick & cells.counted
        said = cells.label[inside & reviewed]
        gametocytes, unsure = int((said == Label.GAMETOCYTE).sum()), int((said == Label.UNSURE).sum())
        confirmed = int(is_infected(said).sum()) - gametocytes

        # The machine's white cells are trusted as far as the reader's random sample of them bears them out.
        unchecked = int(np.count_nonzero(inside & ~reviewed & (cells.label == Label.WHITE_CELL)))
        sample = merged.white_cell_sample[reviewed[merged.white_cell_sample]]
        right = int((cells.label[sample] == Label.WHITE_CELL).sum())
        shares = (right / len(sample), *exact_interval(right, len(sample))) if len(sample) else (1, 1 - NEVER_FOUND, 1)
        white = Figure(*(int((said == Label.WHITE_CELL).sum()) + unchecked * share for share in shares))

        totals = ThickFilm(
            parasites=confirmed + queue.unseen.estimate, gametocytes=gametocytes, white_cells=round(white.value)
        )
        fields, is_scan = _fields(merged)
        return cls(
            totals=totals,
            ratio=_ratio(totals, queue.unseen, unsure * totals.parasites / confirmed if confirmed else unsure, white),
            confirmed=confirmed,
            unsure=unsure,
            fields=fields,
            is_scan=is_scan,
            candidates=queue.seen + queue.unshown,
            seen=queue.seen,
            white_cells_seen=len(sample),
            has_estimate=queue.has_estimate,
            left=queue.left + len(merged.white_cells_to_check),
            checking_white_cells=queue.can_stop and bool(len(merged.white_cells_to_check)),
            parasites_outside=int(is_infected(cells.label[cells.thick & reviewed & ~cells.counted]).sum()),
        )

    @property
    def parasite_seen(self) -> bool:
        return bool(self.confirmed or self.totals.gametocytes or self.parasites_outside)

    @property
    def can_stop(self) -> bool:
        return not self.left and self.totals.enough


def _ratio(totals: ThickFilm, unseen: Unseen, doubtful: float, white: Figure) -> Figure | None:
    """The errors are independent, so they add in squares. Unsure candidates raise the upper limit alone."""
    if (counting := totals.per_microlitre(1)) is None:
        return None
    value, low, high = counting
    less = value - low, (unseen.estimate - unseen.fewest) / white.value, value * (1 - white.value / white.high)
    more = high - value, (unseen.most - unseen.estimate) / white.value, value * (white.value / max(white.low, 1) - 1)
    return Figure(
        value,
        max(value - math.hypot(*less, NEVER_FOUND * value), 0),
        value + math.hypot(*more, NEVER_FOUND * value) + doubtful / white.value,
    )


def _fields(merged: Merged) -> tuple[int, bool]:
    found = merged.found
    cells = found[found.thick & merged.cells.counted[: len(found)]]
    if len(merged.anchors.names) > 1 or not len(cells):
        return len(np.unique(cells.image)), False
    # Squares a quarter of a field wide: few that lie on the film are empty.
    side = math.sqrt(FIELD_AREA) / 4 * float(cells.diameters.max())
    fields = len(np.unique(cells.x // side + 1j * (cells.y // side))) / 16
    return (round(fields), True) if fields >= 3 else (1, False)

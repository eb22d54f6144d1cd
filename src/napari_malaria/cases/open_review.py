"""Review from Python: the same queue, marks and count as in the window."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_malaria.analysis.store import load_analysis
from napari_malaria.cases.details import Details
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.wording import guide, headline
from napari_malaria.cells import Label
from napari_malaria.cells.labels import KEYS
from napari_malaria.errors import InputError
from napari_malaria.review.decisions import Review
from napari_malaria.review.readers import reader_name
from napari_malaria.slides import Slide, open_slide


def open_review(path: Slide | Path | str, reader: str, method: str = "default") -> TableReview:
    """That reader's review of the analysis that is kept with the slide."""
    slide = path if isinstance(path, Slide) else open_slide(path)
    if (analysis := load_analysis(slide, method)) is None:
        raise InputError(f"{slide.name}: it has no analysis by {method}. Analyse it first, with keep=True.")
    return TableReview(Review(slide, reader, analysis), reader_name(reader))


class TableReview:
    """A review in DataFrames. Each call takes in what the same reader has decided in a window meanwhile."""

    def __init__(self, review: Review, reader: str) -> None:
        self._review, self.reader = review, reader
        self._names = np.array(review.slide.names, object)

    def next(self) -> pd.DataFrame:
        """The cells to decide next, at most 50, with the machine's calls. It is empty when review can stop."""
        self._review.store.refresh()
        cells = self._review.merged.cells[self._review.merged.next()]
        place = {"image": self._names[cells.image], "x": cells.x.astype(float), "y": cells.y.astype(float)}
        return pd.DataFrame(place | {"label": KEYS[cells.label], "score": cells.score})

    def decide(self, table: pd.DataFrame) -> None:
        """Saves a decision for each row, as one step: all of them, or none. A slide of one picture needs no `image`."""
        needed = ["x", "y", "label", *["image"] * (len(self._names) > 1)]
        if lacking := [name for name in needed if name not in table]:
            raise InputError(f"A table of decisions needs the columns {', '.join(needed)}. It lacks {lacking[0]}.")
        labels = _looked_up(table["label"].astype(str).str.strip().str.lower(), {each.key: each for each in Label})
        numbers = {name: number for number, name in enumerate(self._names)}
        images = _looked_up(table["image"], numbers) if len(numbers) > 1 else [0] * len(table)
        x, y = (pd.to_numeric(table[axis], errors="coerce").to_numpy(float) for axis in "xy")
        self._review.decide_at(np.array(images, int), x, y, labels)

    def count(self) -> dict[str, Any]:
        """What `napari-malaria count --json` prints."""
        return {"slide": self._review.slide.name} | self._findings().summary()

    def to_dataframe(self) -> pd.DataFrame:
        """The cells as the reader left them, added ones last. `machine_label` keeps the call that `label` replaced."""
        self._review.store.refresh()
        merged = self._review.merged
        table = merged.as_analysis().to_dataframe()
        table = table.assign(machine_label=KEYS[merged.machine_label], reviewed=merged.reviewed)
        return table[merged.cells.label > 0].reset_index(drop=True)

    def __repr__(self) -> str:
        findings = self._findings()
        return f"<Review of {self._review.slide.name} by {self.reader}: {headline(findings).title}. {guide(findings)}>"

    def _findings(self) -> Findings:
        self._review.store.refresh()
        return Findings.of(self._review.merged, Details(self._review.slide, self.reader))


def _looked_up(column: pd.Series, known: dict[str, Any]) -> list[Any]:
    if unknown := [value for value in column if value not in known]:
        raise InputError(f"{column.name}: there is no {unknown[0]!r}. Choose from {', '.join([*known][:12])}.")
    return [known[value] for value in column]

"""Two readings of one case side by side: a second reader's against the first's, or a trainee's against a signed one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_malaria.cases import wording
from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.details import Details, work_on
from napari_malaria.cases.entries import key_of
from napari_malaria.cases.findings import Findings, readers_in
from napari_malaria.cells import Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.number_text import counted, significant
from napari_malaria.review.consensus import differ_on_stage, finding, votes_by_cell
from napari_malaria.review.merged import Merged
from napari_malaria.review.panels.votes import kappa_text, pair_of
from napari_malaria.review.snapshots import snapshot
from napari_malaria.slides import Slide

CLOSE_ENOUGH = 0.25  # WHO grades a microscopist by the counts that lie this near to the reference


class Difference(NamedTuple):
    """A cell that the readers call differently, or that one calls a parasite and the other was never shown."""

    film: Slide
    image: int
    x: float
    y: float
    diameter: float
    labels: tuple[Label | None, ...]  # the first reader's, and the second's

    def picture(self) -> np.ndarray:
        return snapshot(self.film.pictures[self.image], self.x, self.y, self.diameter)

    @property
    def captions(self) -> list[str]:
        return [label.caption if label else "Not seen" for label in self.labels]


def first_reader(details: Details) -> str | None:
    """Whom this reader is compared with: the last other one who signed, or else any other who has read the case."""
    names = [*(record.reader for record in reversed(signed_records(details.home))), *readers_in(details.slide)]
    return next((name for name in names if key_of(name) != key_of(details.reader)), None)


@dataclass(frozen=True, eq=False)
class TwoReadings:
    first_work: tuple[Merged, Details]
    findings: tuple[Findings, Findings]
    votes: np.ndarray  # (cell, reader), over all films; 0 where that reader did not decide it
    differences: list[Difference]  # those that both decided come first

    @classmethod
    def of(cls, merged: Merged, details: Details, first: str | None = None) -> TwoReadings:
        """`merged` and `details` are the second reader's, who stays blind until their own reading is finished."""
        if not details.reader or (first := first or first_reader(details)) is None:
            raise InputError(f"{details.slide.name}: a comparison needs the readings of two readers.")
        if not (own := Findings.of(merged, details)).can_stop:
            raise InputError(f"The reading by {first} stays hidden until that by {details.reader} is finished.")
        method = merged.analysis.method if merged.analysis else "default"
        theirs = work_on(details.slide, first, method), Details(details.slide, first)
        votes, differences = [], []
        for film, *both in zip(details.films, theirs[1].work(theirs[0]), details.work(merged), strict=True):
            marks = {str(place): each.cells[each.reviewed] for place, each in enumerate(both)}
            cells, cast = votes_by_cell(marks, both[1].diameter)
            said, seen_by_both = finding(cast), cast.all(axis=1)
            one, other = said.T
            called = is_infected(cast).any(axis=1)
            differs = np.where(seen_by_both, one != other, called)
            for row in np.flatnonzero(differs | differ_on_stage(cast)).tolist():
                image = int(cells.image[row])
                width = 1.4 * float(cells[[row]].diameters[0]) if cells.thick[row] else both[1].diameter_in(image)
                place = image, float(cells.x[row]), float(cells.y[row]), width
                differences.append(Difference(film, *place, tuple(Label(each) if each else None for each in cast[row])))
            votes.append(cast)
        differences.sort(
            key=lambda cell: (None in cell.labels, all(is_infected(np.array([each or 0 for each in cell.labels]))))
        )
        return cls(theirs, (Findings.of(*theirs), own), np.concatenate(votes), differences)

    @property
    def readers(self) -> tuple[str, str]:
        return self.findings[0].reader, self.findings[1].reader

    def side_by_side(self) -> list[tuple[str, str, str]]:
        """A title, and what each reader found."""
        columns = [_in_words(findings) for findings in self.findings]
        titles = dict.fromkeys(title for column in columns for title in column)
        return [(title, columns[0].get(title, ""), columns[1].get(title, "")) for title in titles]

    @property
    def count_ratio(self) -> float | None:
        """The second reader's count over the first's."""
        first, second = ([figure.value for figure in each.percentages] for each in self.findings)
        return next((b / a for a, b in zip(first, second, strict=False) if a), None)

    def score(self) -> list[wording.Line]:
        """The second reading, with the first as the reference."""
        first, second = self.findings
        both = self.votes[self.votes.all(axis=1)]
        reference, called = is_infected(both).T
        lines = []
        if first.parasite_seen != second.parasite_seen:
            who = first.reader if first.parasite_seen else second.reader
            lines.append(wording.Line("Result", f"Only {who} found parasites", alert=True))
        elif first.parasite_seen:
            alike = first.species == second.species
            lines.append(wording.Line("Species", "The same" if alike else "They differ", alert=not alike))
        if (ratio := self.count_ratio) is not None:
            near = abs(ratio - 1) <= CLOSE_ENOUGH
            words = f"{significant(ratio, 2)} times {first.reader}'s: {'within' if near else 'not within'} 25%"
            lines.append(wording.Line("Count", words, alert=not near))
        if len(both):
            pair = pair_of(self.readers, finding(both))
            found = f"{(reference & called).sum():,} of {first.reader}'s {counted(int(reference.sum()), 'parasite')}"
            lines.append(
                wording.Line("Cells", f"{pair.agreed:,} of {pair.cells:,} alike; kappa {kappa_text(pair.kappa)}")
            )
            lines.append(wording.Line("Parasites", f"{found} confirmed, and {(called & ~reference).sum():,} more"))
        return lines

    def in_words(self) -> str:
        """For the page of a countersigned report."""
        second = self.findings[1]
        species = f", {wording.species(second.species)}" if second.species else ""
        return f"{wording.headline(second).title}{species}"


def _in_words(findings: Findings) -> dict[str, str]:
    result = wording.headline(findings)
    lines = {line.title: line.text for line in wording.figure_lines(findings)}
    words = {"Result": result.title, "Rests on": result.text, "Species": wording.species(findings.species)}
    words |= {title: lines[title] for title in ("Stages", "Gametocytes", "Thick film") if title in lines}
    return words | ({"Comment": findings.comment} if findings.comment else {})

"""A case's entries, kept in the work folder of its first film."""

from functools import cached_property
from pathlib import Path
from typing import Any

from napari_malaria.analysis.store import load_analysis
from napari_malaria.cases.entries import Laboratory, Remarks, Specimen
from napari_malaria.cases.films import films_of
from napari_malaria.errors import InputError
from napari_malaria.files import config_folder
from napari_malaria.json_files import Stored
from napari_malaria.review.merged import Merged
from napari_malaria.review.readers import file_stem, open_marks
from napari_malaria.slides import Slide
from napari_malaria.slides.work_folder import work_folder

Values = dict[str, Any] | None


class Details:
    """Each change is saved at once, on top of whatever another window has saved meanwhile."""

    def __init__(self, slide: Slide, reader: str = "") -> None:
        self.slide, self.reader = slide, reader
        self.films, self.missing_films = films_of(slide)
        self.reload()

    @property
    def home(self) -> Slide:
        """The film whose work folder holds the entries and the reports."""
        return self.films[0]

    def reload(self) -> None:
        """A damaged file counts as an empty one, and `notices` says so."""
        self.notices: list[str] = []
        self.specimen = Specimen.load(self._specimen_file(), self.notices)
        self.remarks = Remarks.load(self._remarks_file(), self.notices) if self.reader else Remarks()
        self.laboratory = Laboratory.load(_laboratory_file(), self.notices)

    def change(self, *, specimen: Values = None, remarks: Values = None, laboratory: Values = None) -> None:
        """A value may be a function of the saved one. One wrong value raises `InputError`, and none is saved."""
        self.reload()
        changed: list[tuple[Stored, Path]] = []
        try:
            if specimen:
                changed.append((self.specimen.changed(**specimen), self._specimen_file(create=True)))
            if remarks:
                changed.append((self.remarks.changed(reader=self.reader, **remarks), self._remarks_file(create=True)))
            if laboratory:
                changed.append((self.laboratory.changed(**laboratory), _laboratory_file()))
            for entries, file in changed:
                entries.save_over(file)
        except OSError as error:
            raise InputError(f"Not saved: {error.filename or self.slide.name} ({error.strerror})") from error
        self.reload()

    def work(self, merged: Merged) -> list[Merged]:
        """The reader's work on each film, in the case's order. `merged` is that on the open one."""
        return [merged if film is self.slide else self._other_work[at] for at, film in enumerate(self.films)]

    @cached_property
    def _other_work(self) -> dict[int, Merged]:
        return {at: work_on(film, self.reader) for at, film in enumerate(self.films) if film is not self.slide}

    def _specimen_file(self, create: bool = False) -> Path:
        return work_folder(self.home, create=create) / "specimen.json"

    def _remarks_file(self, create: bool = False) -> Path:
        return work_folder(self.home, create=create) / "remarks" / f"{file_stem(self.reader)}.json"


def work_on(film: Slide, reader: str, method: str = "default") -> Merged:
    """The kept analysis, with that reader's marks if one is named."""
    analysis = load_analysis(film, method)
    if not reader:
        return Merged(film, analysis)
    store = open_marks(film, reader)
    return Merged(film, analysis, store.marks.values(), store.areas.values())


def patient_of(slide: Slide) -> str:
    return Details(slide).specimen.patient


def remarks_in(folder: Path) -> list[Remarks]:
    """Every reader's, from a case's work folder."""
    every = (Remarks.load(file, []) for file in sorted((folder / "remarks").glob("[!.]*.json")))
    return [remarks for remarks in every if remarks.reader]


def _laboratory_file() -> Path:
    return config_folder() / "laboratory.json"

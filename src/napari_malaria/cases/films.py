"""The films of one specimen. Each is a slide with an analysis and marks of its own, and each names the others."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from napari_malaria.cases.entries import Specimen, key_of
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.json_files import Stored
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.work_folder import work_folder

FILE = "films.json"


class FilmLinks(Stored):
    case: str = ""  # the same for each film, so that another specimen under a film's name is not taken for it
    paths: tuple[str, ...] = ()  # from the folder that this film lies in
    own: int = 0

    @classmethod
    def of(cls, slide: Slide) -> FilmLinks:
        return cls.load(work_folder(slide) / FILE, [])


class Films(NamedTuple):
    slides: list[Slide]  # the first one's work folder holds the case's entries and reports
    missing: list[str]


def films_of(slide: Slide) -> Films:
    links = FilmLinks.of(slide)
    if not links.paths or slide.path is None:
        return Films([slide], [])
    found = [
        slide if at == links.own else _linked(slide.path.parent / path, links) for at, path in enumerate(links.paths)
    ]
    if found[0] is None:
        raise InputError(
            f"{slide.path}: its case is kept with the film {links.paths[0]}, which can't be found. "
            "Open that film where it now lies, or take this one out of the case."
        )
    missing = [path for path, film in zip(links.paths, found, strict=True) if film is None]
    films = [film for film in found if film]
    if not missing and links.paths != _paths(films, slide):  # this film has been renamed
        with suppress(OSError):
            _link(films, links.case)
    return Films(films, missing)


def join(case: Slide, film: Slide) -> None:
    """Make `film` a further film of that slide's case. Its entries fill those that the case lacks."""
    films = films_of(case).slides
    if film.path in [other.path for other in films] and film.path:
        return
    if film.path is None or case.path is None:
        raise InputError("Only slides that are files or folders can be films of one case.")
    folder, home = work_folder(film, create=True), work_folder(films[0], create=True)
    if len(FilmLinks.of(film).paths) > 1 or any(folder.glob("reports/[0-9]*")):
        raise InputError(f"{film.path}: it is a case with signed reports or other films. Add the new film to it.")
    ours, its = (Specimen.load(place / "specimen.json", []) for place in (home, folder))
    for name in "patient", "identifier":
        if len({key_of(value) for each in (ours, its) if (value := getattr(each, name))}) > 1:
            raise InputError(f"{film.path}: it is entered as {getattr(its, name)}, not {getattr(ours, name)}.")
    ours.changed(**{name: value for name, value in its if not getattr(ours, name)}).save_over(home / "specimen.json")
    for remarks in folder.glob("remarks/[!.]*.json"):
        if not (copy := home / "remarks" / remarks.name).exists():
            with replacing(copy) as draft:
                draft.write_bytes(remarks.read_bytes())
    _link([*films, film], FilmLinks.of(case).case or uuid4().hex)


def separate(slide: Slide) -> None:
    """Make this film a case of its own. The first film keeps the entries and reports, and forgets missing films."""
    links = FilmLinks.of(slide)
    if not links.paths or slide.path is None:
        return
    others = [_linked(slide.path.parent / path, links) for at, path in enumerate(links.paths) if at != links.own]
    present = [film for film in others if film]
    for film in [slide, *present] if links.own == 0 else [slide]:
        (work_folder(film, create=True) / FILE).unlink()
    if links.own and others[0]:
        _link(present, links.case)


def _linked(path: Path, links: FilmLinks) -> Slide | None:
    with suppress(InputError):
        if FilmLinks.of(film := open_slide(path)).case == links.case:
            return film
    return None


def _link(films: list[Slide], case: str) -> None:
    for own, film in enumerate(films):
        FilmLinks(case=case, paths=_paths(films, film), own=own).save_over(work_folder(film, create=True) / FILE)


def _paths(films: list[Slide], seen_from: Slide) -> tuple[str, ...]:
    """Relative, so that a folder of cases can be moved, or shared under another drive letter."""
    here, paths = Path(str(seen_from.path)).parent, [Path(str(film.path)) for film in films]
    return tuple(Path(os.path.relpath(path, here) if path.drive == here.drive else path).as_posix() for path in paths)

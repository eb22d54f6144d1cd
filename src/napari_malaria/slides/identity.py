"""Whether stored work was done on this specimen, where its photographs may have been added, removed or saved again."""

import base64
from collections.abc import Container
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.json_files import Stored
from napari_malaria.slides.fingerprints import are_alike
from napari_malaria.slides.slide import Slide

KNOWN = "pictures.json"
READERS_WORK = ("marks", "remarks", "reports", "specimen.json", "films.json")
FEWEST_IN_A_SAMPLE = 9  # a folder's fingerprint with fewer parts than this names all of its fields
MOST_TRIED = 3  # photographs that are decoded in vain before a folder is taken to have all new ones


class KnownPicture(BaseModel):
    name: str = ""
    likeness: str = ""  # in base 64; empty until the picture has been decoded


class KnownPictures(Stored):
    """Every picture that a specimen has had, by fingerprint. None is forgotten, or a folder could change by steps."""

    pictures: dict[str, KnownPicture] = Field(default_factory=dict)
    saved_again: dict[str, str] = Field(default_factory=dict)  # a file's fingerprint -> the one that its work has
    removed: frozenset[str] = frozenset()  # the user has said that it is the same specimen without these
    not_ours: frozenset[str] = frozenset()  # an earlier specimen's, left behind in the folder

    def with_those_of(self, slide: Slide) -> KnownPictures:
        pictures, likenesses = dict(self.pictures), slide.likenesses
        for name, fingerprint in slide.file_fingerprints.items():
            fingerprint = slide.known_as.get(fingerprint, fingerprint)
            if fingerprint in self.not_ours:  # from a slide that was opened before that was settled
                continue
            known = pictures.get(fingerprint, KnownPicture()).likeness
            likeness = known or base64.b64encode(likenesses.get(name, b"")).decode()
            pictures[fingerprint] = KnownPicture(name=_storable(name), likeness=likeness)
        return self.changed(pictures=pictures, saved_again=self.saved_again | slide.known_as)


class Sameness(IntEnum):
    OTHER = 0
    IN_DOUBT = 1
    SAME = 2


class Match(NamedTuple):
    """How a slide compares with the work in one folder. The greatest is the best."""

    sameness: Sameness
    share: float  # of the pictures that either has
    folder: Path
    shared: tuple[str, ...] = ()  # the names of the slide's pictures that the work knows
    gone: frozenset[str] = frozenset()


class InDoubt(InputError):
    """A folder has some of a specimen's photographs, but has lost others or gained more."""

    def __init__(self, slide: Slide, match: Match) -> None:
        self.match = match
        gone = f", and {len(match.gone)} of that specimen's {'is' if len(match.gone) == 1 else 'are'} gone"
        shared = f"{len(match.shared)} of its {len(slide.names)} photographs"
        self.facts = f"{shared} belong to a specimen that was read before{gone * bool(match.gone)}."
        super().__init__(
            f"{slide.path}: is this the specimen of {match.folder.name}? {self.facts} Open it in the window to say, "
            "or run `napari-malaria cases same` or `cases new` on it."
        )


def compare(slide: Slide, folder: Path, fingerprint: str, has_its_name: bool) -> Match:
    """With the work in `folder`, whose record gives that fingerprint."""
    known = KnownPictures.load(folder / KNOWN, [])
    sampled = set(fingerprint.split("-"))
    stored = (set(known.pictures) or sampled) - known.removed
    saved_again = known.saved_again | (_saved_again(slide, known) if has_its_name else {})
    now = {name: saved_again.get(file, file) for name, file in slide.file_fingerprints.items()}
    present = set(now.values()) - known.not_ours
    shared, gone, new = len(stored & present), stored - present, len(present - stored - known.removed)
    if not known.pictures and len(sampled) >= FEWEST_IN_A_SAMPLE:  # the first release kept only a sample
        new = min(new, len(gone))
    if shared > len(gone) + new or (shared and has_its_name and not (gone and new)):
        sameness = Sameness.SAME
    elif shared < (1 if has_its_name else 2):  # one may be a calibration slide that every folder has
        sameness = Sameness.OTHER
    elif any((folder / name).exists() for name in READERS_WORK):
        sameness = Sameness.IN_DOUBT
    else:  # an analysis keeps to its own photographs
        sameness = Sameness.SAME if has_its_name else Sameness.OTHER
    names = tuple(name for name, each in now.items() if each in stored)
    return Match(sameness, shared / (shared + len(gone) + new or 1), folder, names, frozenset(gone))


def take_up(slide: Slide, folder: Path) -> KnownPictures:
    """Let the slide's pictures go by the fingerprints that the work in its folder has for them."""
    known = KnownPictures.load(folder / KNOWN, [])
    slide.take_for(known.saved_again, frozenset(known.pictures))
    return known


def find_saved_again(slide: Slide, folder: Path) -> None:
    slide.take_for(_saved_again(slide, KnownPictures.load(folder / KNOWN, [])))


def learn_likenesses(slide: Slide, names: Container[str]) -> None:
    """For photographs that get marks unseen, so that they are known again."""
    for number, name in enumerate(slide.names):
        if name in names and not (picture := slide.pictures[number]).likeness:
            picture.read(0, Box(0, 0, 1, 1))


def _saved_again(slide: Slide, known: KnownPictures) -> dict[str, str]:
    """The files that have the name and the look of a picture that is gone."""
    files = {name: known.saved_again.get(file, file) for name, file in slide.file_fingerprints.items()}
    present = set(files.values())
    gone = {picture.name: key for key, picture in known.pictures.items() if picture.likeness and key not in present}
    found: dict[str, str] = {}
    in_vain = 0
    for number, name in enumerate(slide.names):
        if (old := gone.get(_storable(name))) and name in files and files[name] not in known.pictures:
            learn_likenesses(slide, {name})
            if are_alike(slide.pictures[number].likeness, base64.b64decode(known.pictures[old].likeness)):
                found[slide.file_fingerprints[name]] = old
            elif not found and (in_vain := in_vain + 1) == MOST_TRIED:
                break
    return found


def _storable(name: str) -> str:
    return name.encode(errors="replace").decode()

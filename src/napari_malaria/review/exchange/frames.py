"""Which view of a picture a file's coordinates mean: other programs turn and resize pictures before anyone marks them.

A mark on the wrong cell would count as a confirmed parasite, so what the file leaves open is settled by where the
cells are, or else by the user.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from napari_malaria.cells.labels import is_infected
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.review.exchange.annotations import Turn
from napari_malaria.review.exchange.fit import Fit, KnownCells, MarkPoints
from napari_malaria.slides import Picture, Slide
from napari_malaria.slides.formats.flat import Photograph

# By EXIF orientation: whether x and y change places on the way to the stored pixels, and which then run backwards.
ORIENTATIONS = {
    1: (False, (0, 0)),
    2: (False, (1, 0)),
    3: (False, (1, 1)),
    4: (False, (0, 1)),
    5: (True, (0, 0)),
    6: (True, (0, 1)),
    7: (True, (1, 1)),
    8: (True, (1, 0)),
}
ROUNDING_PX = 1.5
# Natural logarithms of odds: to choose among the few frames that a file allows, and to suspect one of the many others.
DECISIVE, SUSPECT = 4.6, 9
FEWEST_TELLING = 5  # fewer marks than this may all be on cells that the machine missed
PICTURES_TRIED = 4
SIZES = {0.25: "a quarter of", 0.5: "half", 2: "twice", 4: "four times"}


class FrameInDoubt(InputError):
    """The marks may be meant for another view of the picture. Naming a `Turn` imports them all the same."""

    def __init__(self, path: Path, picture: Picture, cause: str) -> None:
        self.cause, self.is_turned = cause, picture.orientation != 1
        remedy = "say how they were drawn: --frame stored or upright" if self.is_turned else "add --frame stored"
        super().__init__(f"{path}: {cause} Nothing was imported. If they are right, {remedy}.")


class Frame(NamedTuple):
    """A picture as another program saw it: turned as that EXIF orientation says, and then of that size."""

    orientation: int
    width: float
    height: float

    @classmethod
    def of(cls, box: Box, orientation: int = 1, size: tuple[float, float] | None = None) -> Frame:
        sides = (box.height, box.width) if ORIENTATIONS[orientation][0] else (box.width, box.height)
        return cls(orientation, *(size or sides))

    def keeps_shape(self, box: Box) -> bool:
        _, width, height = Frame.of(box, self.orientation)
        scale = min(self.width / width, self.height / height)
        return max(self.width - scale * width, self.height - scale * height) <= ROUNDING_PX * max(scale, 1) * 2

    def to_stored(self, points: np.ndarray, box: Box) -> np.ndarray:
        if self == Frame.of(box):
            return points
        swapped, backwards = ORIENTATIONS[self.orientation]
        shares = (points / (self.width, self.height))[:, :: -1 if swapped else 1]
        return np.where(backwards, 1 - shares, shares) * (box.width, box.height)

    def from_stored(self, geometries: np.ndarray, box: Box) -> np.ndarray:
        swapped, backwards = ORIENTATIONS[self.orientation]

        def turned(points: np.ndarray) -> np.ndarray:
            shares = points / (box.width, box.height)
            return np.where(backwards, 1 - shares, shares)[:, :: -1 if swapped else 1] * (self.width, self.height)

        return geometries if self == Frame.of(box) else shapely.transform(geometries, turned)


class Marked(NamedTuple):
    """What a file says of one picture."""

    image: int
    size: tuple[float, float] | None
    turn: Turn | None


def settle_frames(
    path: Path, slide: Slide, marks: Mapping[Marked, MarkPoints], turn: Turn | None
) -> tuple[dict[Marked, Frame], list[str]]:
    """Each picture's frame, and notes on those that are not ours. The user's `turn` is taken on trust."""
    kinds: dict[tuple[object, ...], dict[Marked, dict[str, Frame]]] = {}
    for marked in marks:
        picture = slide.pictures[marked.image]
        options = _options(picture, marked._replace(turn=turn or marked.turn), trusted=bool(turn))
        # One file follows one convention, so pictures in the same position are judged together.
        resized = next(iter(options.values()))[1:] != picture.box[2:]
        kinds.setdefault((picture.orientation == 1, resized, *options), {})[marked] = options
    frames, notes, films = dict[Marked, Frame](), list[str](), KnownCells(slide)
    for kind in kinds.values():
        name = next(iter(next(iter(kind.values()))))
        if not turn:
            most_marked = sorted(kind, key=lambda marked: -len(marks[marked].points))[:PICTURES_TRIED]
            name = _judged(path, [_Trial(films, each, marks[each], kind[each]) for each in most_marked], notes)
        frames |= {marked: options[name] for marked, options in kind.items()}
    return frames, [*_notes(slide, frames), *notes]


def _options(picture: Picture, marked: Marked, trusted: bool) -> dict[str, Frame]:
    """The frames that the file allows. Where its size fits none, there are only guesses, and "unscaled" among them."""
    box = picture.box
    frames = {Turn.STORED.value: Frame.of(box, 1, marked.size)}
    frames[Turn.UPRIGHT.value] = Frame.of(box, picture.orientation, marked.size)
    if marked.turn and (trusted or frames[marked.turn].keeps_shape(box)):
        return {marked.turn: frames[marked.turn]}
    if picture.orientation == 1:
        del frames[Turn.UPRIGHT]
    if fitting := {name: frame for name, frame in frames.items() if frame.keeps_shape(box)}:
        return fitting
    turned = {"right": Frame.of(box, 6, marked.size), "left": Frame.of(box, 8, marked.size)}
    if picture.orientation == 1 and turned["right"].keeps_shape(box):
        frames |= turned
    return frames | {"unscaled": Frame.of(box)}


class _Trial(NamedTuple):
    films: KnownCells
    marked: Marked
    spots: MarkPoints
    options: dict[str, Frame]

    @property
    def picture(self) -> Picture:
        return self.films.slide.pictures[self.marked.image]

    def fit(self, frame: Frame) -> Fit:
        film = self.films[self.marked.image]
        return film.fit(self.spots._replace(points=frame.to_stored(self.spots.points, self.picture.box)))

    def rivals(self, name: str) -> list[tuple[str, Frame, float]]:
        """Frames that the file does not speak of: each in words, and with the odds that would speak for it."""
        frame = turn, width, height = self.options[name]
        return [
            ("turned upright", _turned(frame, self.picture.orientation), DECISIVE),
            *((f"at {size} that size", Frame(turn, width * by, height * by), SUSPECT) for by, size in SIZES.items()),
            *(("turned or mirrored", _turned(frame, each), SUSPECT) for each in ORIENTATIONS),
            ("unscaled", Frame.of(self.picture.box), SUSPECT),
        ]


def _turned(frame: Frame, orientation: int) -> Frame:
    is_across = ORIENTATIONS[frame.orientation][0] != ORIENTATIONS[orientation][0]
    return Frame(orientation, *((frame.height, frame.width) if is_across else (frame.width, frame.height)))


def _judged(path: Path, trials: Sequence[_Trial], notes: list[str]) -> str:
    """The name of the option that the cells bear out."""
    first = trials[0]
    names, picture = list(first.options), first.picture
    if len(names) == 1 and sum(len(trial.spots.points) for trial in trials) < (1 if first.films.kept else 2):
        return names[0]
    fits = {name: Fit.total(trial.fit(trial.options[name]) for trial in trials) for name in names}
    best, *others = sorted(names, key=lambda name: -fits[name].odds)
    fit, chance = fits[best], [0] if "unscaled" in names else []
    if others and fit.odds < max([fits[name].odds for name in others] + chance) + DECISIVE:
        if chance:
            _, width, height = first.options[Turn.STORED]
            sizes = f"{width:.0f} × {height:.0f} pixels, and {picture.name} is {picture.box.x1} × {picture.box.y1}"
            raise FrameInDoubt(path, picture, f"its marks were drawn on a picture of another shape: {sizes}.")
        cause = "and the file does not say whether its marks were drawn before or after that."
        raise FrameInDoubt(path, picture, f"{picture.name} asks to be turned upright, {cause}")
    for rival in zip(*(trial.rivals(best) for trial in trials), strict=True):
        odds = sum(trial.fit(frame).odds for trial, (_, frame, _) in zip(trials, rival, strict=True))
        view, _, margin = rival[0]
        if odds >= max(fit.odds, 0) + margin:
            raise FrameInDoubt(
                path, picture, f"its marks do not fit the cells of {picture.name}, but would fit it {view}."
            )
    if 2 * fit.off > fit.judged:
        finding = f"{fit.off:,} of the {fit.judged:,} marks that were checked fall on no cell"
        only_parasites = all(is_infected(trial.spots.labels).all() for trial in trials)
        is_telling = fit.judged >= FEWEST_TELLING or (only_parasites and 1 < fit.off == fit.judged)
    else:
        finding = "the marks that were checked fit the cells no better than chance would"
        is_telling = fit.judged >= FEWEST_TELLING and fit.odds < -SUSPECT
    if is_telling:
        question = "Were they made on another picture, or on a turned or resized copy?"
        raise FrameInDoubt(path, picture, f"{finding}. {question}")
    if 2 * fit.off > fit.judged or fit.odds < 0:
        notes.append(f"Look at the imported marks on the slide: {finding}.")
    if fit.judged >= FEWEST_TELLING and not first.films.kept and not isinstance(picture, Photograph):
        notes.append("This slide has no analysis yet, so the marks could not be checked against its cells.")
    return best


def _notes(slide: Slide, frames: Mapping[Marked, Frame]) -> list[str]:
    turned, resized = [], []
    for marked, frame in frames.items():
        picture = slide.pictures[marked.image]
        if frame.orientation != 1:
            turned.append(picture.name)
        if frame != Frame.of(picture.box, frame.orientation):
            resized.append(f"{picture.name} at {frame.width:.0f} × {frame.height:.0f} pixels")
    notes = [f"The marks were drawn on {_first_of(turned)} turned upright, and were turned back."] if turned else []
    return notes + ([f"The marks were drawn on {_first_of(resized)}, and were scaled to fit."] if resized else [])


def _first_of(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} (and {len(names) - 1:,} more)"

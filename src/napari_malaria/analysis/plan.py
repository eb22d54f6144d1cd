"""From a slide and the user's settings to tasks: each picture is measured, and then cut into blocks or refused."""

import threading
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from napari_malaria.analysis.blocks import Part, Task, block_tasks, cells_of
from napari_malaria.analysis.films import THICK, film_tasks, thick_part, usual_thick
from napari_malaria.cells import Cells, FilmKind
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import Method, Scale, method_named
from napari_malaria.slides import Slide

MAX_DIAMETER = 1000
NOT_JUDGED = "not judged"  # the reason for which a refused field is left out


@dataclass(frozen=True)
class Settings:
    method: Method
    cell_diameter: float | None = None  # of every picture; None to measure each
    region: Region | None = None
    film: FilmKind | None = None  # None to tell from each picture

    def identity(self) -> str:
        """Changes with whatever could change the cells of a picture."""
        return ascii((self.method.identity(), self.cell_diameter, self.region, self.film, THICK.version()))

    def check(self, slide: Slide) -> None:
        diameter, region = self.cell_diameter, self.region
        if diameter is not None and not 0 < diameter <= MAX_DIAMETER:
            raise InputError(
                f"{slide.name}: the cell diameter must be above 0 and at most {MAX_DIAMETER} px, not {diameter}"
            )
        if self.film is FilmKind.THICK and self.method.name != THICK.name:
            raise InputError(f"{slide.name}: the method {self.method.name} reads only thin films")
        if region is None:
            return
        if len(region.vertices) < 3 or not region.bounds.area:
            raise InputError(f"{slide.name}: that region has no area")
        on_a_picture = 0 <= region.image < len(slide.pictures)
        if not (on_a_picture and region.bounds.clipped(slide.pictures[region.image].box).area):
            raise InputError(f"{slide.name}: that region lies outside the picture")


def film_named(film: FilmKind | str | None) -> FilmKind | None:
    """None where it is to be told from the pictures."""
    if film not in (None, *FilmKind):
        raise InputError(f"There is no film {film!r}. Choose thin or thick.")
    return FilmKind(film) if film else None


_scales: WeakKeyDictionary[Slide, dict[str, Scale]] = WeakKeyDictionary()
_measuring = threading.Lock()


def usual_scale(slide: Slide, method: Method | None = None) -> Scale:
    """Measured once for each opened slide, and once for all methods that measure in the same way."""
    method = method or method_named("default")
    with _measuring:
        known, way = _scales.setdefault(slide, {}), method.measure.__qualname__
        if way not in known:
            known[way] = method.measure(slide.pictures)
        return known[way]


def estimate_diameter(slide: Slide) -> float | None:
    return usual_scale(slide).diameter


class Plan(NamedTuple):
    tasks: list[Task] | list[FieldTask]
    scale: Scale


def plan(slide: Slide, settings: Settings) -> Plan:
    """The blocks of a single picture or of a region. Of several pictures, a task for each."""
    method, region = settings.method, settings.region
    usual = usual_thick(slide.pictures, settings.film, settings.cell_diameter) if len(slide.pictures) > 1 else None
    usual = usual or (Scale(settings.cell_diameter) if settings.cell_diameter else usual_scale(slide, method))
    if region and usual.diameter is None:
        usual = method.measure(slide.pictures, region)
    if region or len(slide.pictures) == 1:
        return plan_picture(slide, region.image if region else 0, settings, usual)
    return Plan([FieldTask(settings, usual, image, field.box) for image, field in enumerate(slide.pictures)], usual)


def plan_picture(slide: Slide, image: int, settings: Settings, usual: Scale) -> Plan:
    method, picture = settings.method, slide.pictures[image]
    thick = thick_part(picture, usual, settings.film, settings.cell_diameter, len(slide.pictures) == 1)
    reads_thick = method.name == THICK.name
    if thick and not thick.beside_thin:
        if not reads_thick:
            return Plan([], Scale(None, "Not judged: this is a thick film, which only the default method reads."))
        return Plan(film_tasks(picture, image, thick, [], settings.region), thick.scale)
    if settings.cell_diameter:
        scale = method.accept(picture, settings.cell_diameter)
    elif usual.thick:
        scale = method.measure([picture])
    else:
        scale = method.measure_field(picture, usual) if len(slide.pictures) > 1 else usual
    judged = None if scale.refusal else scale.diameter
    tasks = block_tasks(picture, image, method, judged, settings.region) if judged else []
    if thick:
        both = film_tasks(picture, image, thick, tasks, settings.region)
        own = [task for task in both if reads_thick or not task.method.thick]
        return Plan(own, thick.scale if reads_thick and not tasks else scale)
    return Plan(tasks, scale)


@dataclass(frozen=True, eq=False)
class FieldTask:
    """One whole picture among several. It is measured where it is analysed, so that it is decoded only once."""

    settings: Settings
    usual: Scale
    image: int
    area: Box
    turn: int = 0

    def run(self, slide: Slide) -> Part:
        tasks, scale = plan_picture(slide, self.image, self.settings, self.usual)
        if scale.refusal:
            return Part(Cells.empty(), (LeftOut(self.area, NOT_JUDGED, self.image),), scale)
        parts = [task.run(slide) for task in tasks]
        left_out = tuple(area for part in parts for area in part.left_out)
        return Part(cells_of(parts), left_out, scale)


AnyTask = Task | FieldTask

"""A method's settings as controls, and its run on what is on screen."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

import numpy as np
from magicgui.widgets import create_widget
from magicgui.widgets.bases import ValueWidget
from psygnal import Signal
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_malaria.analysis.blocks import read_block
from napari_malaria.analysis.plan import usual_scale
from napari_malaria.analysis.result import Analysis
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, Region
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.steps import MASK_PX, PaperMethod, Steps
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.slides import Slide
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.run_control import diameter_of

if TYPE_CHECKING:
    from napari_malaria.viewer.session import Session

MOST_CELL_SQUARES = 1400  # the area that is redrawn well within a second


class Settings[Model: BaseModel]:
    """Holds an immutable settings object, so that a running job keeps the one that it started with."""

    changed = Signal(set)  # the names of the fields that differ

    def __init__(self, value: Model) -> None:
        self.value = value

    def update(self, **fields: Any) -> None:
        if differing := {name for name, value in fields.items() if value != getattr(self.value, name)}:
            self.value = self.value.model_validate(dict(self.value) | fields)
            self.changed.emit(differing)


class Chosen:
    """The settings of one viewer: the LeNet-5 dock judges what the other two are set to find."""

    def __init__(self, session: Session) -> None:
        self.otsu_lenet, self.unet_hue = Settings(OtsuLenet()), Settings(UnetHue())


class SettingsForm(QWidget):
    """A magicgui control for each named field, with that field's title, limits and description."""

    def __init__(self, dock: Dock, settings: Settings[Any], *names: str, **options: dict[str, Any]) -> None:
        super().__init__()
        self._settings = settings
        fields = type(settings.value).model_fields
        self.controls = {name: _control(name, fields[name], options.get(name, {})) for name in names}
        rows = QFormLayout(self)
        rows.setContentsMargins(0, 0, 0, 0)
        self._show_values()
        for name, control in self.controls.items():
            rows.addRow(*([] if fields[name].annotation is bool else [control.label]), control.native)
            control.changed.connect(lambda value, name=name: settings.update(**{name: value}))
        dock.follow(settings.changed, self._show_values)

    def _show_values(self) -> None:
        for name, control in self.controls.items():
            value = getattr(self._settings.value, name)
            if control.value != value:
                with control.changed.blocked():
                    control.value = value


def _control(name: str, field: FieldInfo, options: dict[str, Any]) -> ValueWidget[Any]:
    kind: Any = field.annotation
    if kind == Path | None:
        usual: dict[str, Any] = {"widget_type": "FileEdit", "nullable": True}
    elif get_origin(kind) is tuple:
        usual = {"widget_type": "TupleEdit", "options": _limits(FieldInfo.from_annotation(kind.__args__[0]))}
        kind = tuple[int, int]
    else:
        usual = _limits(field) | ({"step": 0.05} if kind is float else {})
    control: Any = create_widget(field.default, kind, name, label=field.title, options=usual | options)
    control.native.setToolTip(field.description)  # magicgui would leave a slider's number without it
    if kind == Path | None:
        control.choose_btn.text, control.margins = "Choose…", (0, 0, 0, 0)
        control.line_edit.native.setPlaceholderText("The shipped one")
    return control


def _limits(field: FieldInfo) -> dict[str, Any]:
    ends = {"ge": "min", "le": "max"}.items()
    return {end: getattr(limit, bound) for limit in field.metadata for bound, end in ends if hasattr(limit, bound)}


def judged_diameter(slide: Slide) -> float:
    """The cell diameter of a slide that can be judged. Any other is refused, with the reason."""
    if diameter := diameter_of(slide):
        return diameter
    raise InputError(usual_scale(slide).refusal)


def middle_of(view: Box, diameter: float) -> Box:
    """The view, or as much of its middle as can be redrawn at once."""
    share = math.sqrt(MOST_CELL_SQUARES * diameter**2 / view.area)
    if share >= 1:
        return view
    (x, y), across, down = view.centre, view.width * share / 2, view.height * share / 2
    return Box.around(x - across, y - down, x + across, y + down)


@dataclass(frozen=True)
class ViewResult:
    analysis: Analysis
    steps: Steps
    origin: tuple[float, float]  # of the steps' pictures
    scale: float
    drawn: dict[str, np.ndarray]

    @classmethod
    def at(
        cls, slide: Slide, image: int, box: Box, diameter: float, method: PaperMethod, wanted: Collection[str]
    ) -> ViewResult:
        """The `wanted` pictures are drawn now, off the window's thread."""
        block, origin, scale, _ = read_block(slide.pictures[image], box, diameter, method.cell_px)
        steps = method.steps(block)
        cells = steps.cells.transformed(1 / scale, *origin)
        cells = replace(cells, image=np.full_like(cells.image, image))[box.contains(cells.x, cells.y)]
        region = Region.box(*box, image)
        analysis = Analysis(
            cells,
            tuple(slide.names),
            method.name,
            method.version(),
            diameter,
            region=region,
            model_name=method.model_name(),
        )
        drawn = {title: steps.pictures[title]() for title in wanted}
        return cls(analysis, steps, origin, scale * MASK_PX / method.cell_px, drawn)

    def picture(self, title: str) -> np.ndarray:
        if title not in self.drawn:
            self.drawn[title] = self.steps.pictures[title]()
        return self.drawn[title]

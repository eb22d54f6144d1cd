"""Chooses the two cells: on the slide, in the gallery or from a dataset."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_malaria.analysis.plan import MAX_DIAMETER
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Cells, Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.learning.augmentation.preview import simulated_pair
from napari_malaria.learning.cutouts import class_folders
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.slides import Slide
from napari_malaria.viewer.docks.learning.previews import Pictures
from napari_malaria.viewer.layers.viewport import Click
from napari_malaria.viewer.widgets.controls import button, column_in, hint
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job

OFFERED = 8  # of each class


class Parent(NamedTuple):
    crop: Callable[[], np.ndarray]  # may read the slide, so it is called off the window's thread
    simulated: bool = False


class ParentChooser(QWidget):
    changed = Signal()

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session, self._next, self._chosen_by_user = dock.session, 0, False
        self.dataset: Path | None = None
        self.pair: list[Parent] = []
        self.pictures = Pictures(
            4, "The two cells, and each as the autoencoder gives it back. Click A or B to replace it next."
        )
        self.advice, self.job = hint(), Job(dock, of_slide=False)
        self.offers = Pictures(OFFERED, "Infected cells above, uninfected below. Click one to use it.", caption_lines=0)
        self.browse = button("From a dataset…", "Pick cells from class folders or a panel's dataset", self._ask)
        self.more = button("Other cells", "Offer other cells of that dataset", self._offer_more)
        self.more.hide()
        self.offers.hide()
        column = column_in(self)
        for widget in self.pictures, self.advice, self.offers, self.job:
            column.addWidget(widget)
        self.pictures.clicked.connect(lambda index: self._aim_at(index % 2))
        self.offers.clicked.connect(lambda index: self._choose(self._fixed(self.offers.pictures[index])))
        dock.follow(self._session.selection_changed, self._take_selected)
        dock.follow(self._session.clicked, self._take_unanalysed)
        dock.follow(self._session.analysis_changed, self._suggest)
        self._suggest()

    def display(self, cells: np.ndarray, reconstructions: np.ndarray) -> None:
        names = [name + ", simulated" * parent.simulated for name, parent in zip("AB", self.pair, strict=True)]
        self.pictures.display([*cells, *reconstructions], [*names, "A, rebuilt", "B, rebuilt"])

    def open_dataset(self, folder: Path, take_pair: bool = True) -> None:
        def work(_task: object) -> np.ndarray:
            cutouts, rng, offered = class_folders(folder), np.random.default_rng(), []
            for infected in True, False:
                if members := [cutout for cutout in cutouts if cutout.infected == infected]:
                    offered += [members[row].pixels() for row in np.resize(rng.permutation(len(members)), OFFERED)]
            return crops_of_cutouts(offered)

        def offer(crops: np.ndarray) -> None:
            self.dataset = folder
            self.offers.display(crops)
            self.offers.show()
            self.more.show()
            if take_pair:
                self._choose(self._fixed(crops[0]))
                self._choose(self._fixed(crops[1]))

        self.job.start(work, offer, title="Reading the dataset")

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a folder of class folders"):
            self.open_dataset(Path(folder))

    def _offer_more(self) -> None:
        if self.dataset:
            self.open_dataset(self.dataset, take_pair=False)

    def _suggest(self) -> None:
        """Until the user chooses: the slide's two surest infected cells, rings first, or else two simulated ones."""
        session, analysis = self._session, self._session.analysis
        if self._chosen_by_user or (self.pair and analysis and not analysis.finished):
            return
        infected = session.cells[is_infected(session.cells.label) & ~session.cells.thick]
        if session.slide is not None and len(infected) >= 2:
            rows = np.lexsort((-infected.score, infected.label != Label.RING))[:2]
            self.pair = [self._on_slide(session.slide, infected[[row]]) for row in rows]
        else:
            self.pair = [self._fixed(crop)._replace(simulated=True) for crop in simulated_pair()]
        self._aim_at(0)
        self.changed.emit()

    def _take_selected(self) -> None:
        if (slide := self._session.slide) is not None and (row := self._session.selected_row) is not None:
            self._choose(self._on_slide(slide, self._session.cells[[row]]))

    def _take_unanalysed(self, click: Click) -> None:
        """Finds the cell under a click where no analysis has been."""
        slide, diameter = self._session.slide, self._session.cell_diameter
        unseen = self.window().isVisible() and self.visibleRegion().isEmpty()
        if slide is None or click.row is not None or click.button != 1 or unseen:
            return
        reach = diameter or MAX_DIAMETER

        def work(_task: object) -> Parent:
            region = Region.box(click.x - reach, click.y - reach, click.x + reach, click.y + reach, click.image)
            cells = analyze(slide, region=region, cell_diameter=diameter).cells
            distances = np.hypot(cells.x - click.x, cells.y - click.y) / cells.diameters
            if not (distances < 0.6).any():
                raise InputError("No cell was found there. Zoom in, and click the middle of one.")
            return self._on_slide(slide, cells[[int(distances.argmin())]])

        self.job.start(work, self._choose, title="Finding the cell")

    def _choose(self, parent: Parent) -> None:
        self.pair[self._next], self._chosen_by_user = parent, True
        self._aim_at(1 - self._next)
        self.changed.emit()

    def _aim_at(self, slot: int) -> None:
        self._next = slot
        self.pictures.mark(framed=[slot])
        self.advice.setText(f"To replace {'AB'[slot]}, click a cell on the slide or gallery.")

    @staticmethod
    def _fixed(crop: np.ndarray) -> Parent:
        return Parent(lambda: crop)

    @staticmethod
    def _on_slide(slide: Slide, cell: Cells) -> Parent:
        return Parent(cache(lambda: crops_of_cutouts(cut_outs(slide.pictures[int(cell.image[0])], cell))[0]))

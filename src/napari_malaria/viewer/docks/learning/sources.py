"""What the Train dock learns from: marks on the open slide, other slides, and class folders."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from napari_malaria.cells import Label, is_infected
from napari_malaria.geometry import Region
from napari_malaria.learning.dataset import Source
from napari_malaria.learning.marked_fields import FULLY_MARKED, fully_marked_area, is_fully_marked
from napari_malaria.viewer.review_state import ReviewState
from napari_malaria.viewer.widgets.controls import Message, button, column_in, hint, row
from napari_malaria.viewer.widgets.dock import Dock

LARGEST_FIELD_PX = 60_000_000
COMPLETE_TIP = (
    "Tick if you have marked every infected cell in it. Training then takes all its other cells as uninfected."
)


class Sources(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = dock.session
        self.state = dock.session.shared(ReviewState)  # it brings the reader's marks into the session
        self.open_slide = QCheckBox("My marks on the open slide", checked=True)
        self.open_slide.setToolTip("Every cell that you confirmed, corrected or added in the Annotate dock")
        self.marked = hint()
        self.complete = QCheckBox(toolTip=COMPLETE_TIP)
        self.complete.clicked.connect(self.set_fully_marked)
        self.message = Message()
        self.others = QListWidget(maximumHeight=64, toolTip="The other slides and folders to learn from")
        tip = "Class folders such as NIH's, a panel's dataset, or a folder of fields that you marked"
        self._remove = button("Remove", "Take the selected one off the list", self._remove_selected)
        column = column_in(self)
        column.addWidget(self.open_slide)
        column.addWidget(self.marked)
        column.addWidget(self.complete)
        column.addWidget(self.message)
        column.addWidget(self.others)
        column.addWidget(
            row(
                button("Add folder…", tip, self._ask_for_folder),
                button("Add slides…", "Other slides that you marked", self._ask_for_slides),
                self._remove,
            )
        )
        dock.follow(self._session.slide_changed, self._show_state)
        dock.follow(self._session.cells_changed, self._count_marks)
        dock.follow(self._session.image_changed, self._count_marks)
        dock.follow(self._session.regions.changed, self._count_marks)
        self._show_state()

    @property
    def chosen(self) -> list[Source]:
        slide = self._session.slide
        items = filter(None, map(self.others.item, range(self.others.count())))
        paths: list[Source] = [Path(item.data(Qt.ItemDataRole.UserRole)) for item in items]
        return [slide, *paths] if slide is not None and self.open_slide.isChecked() else paths

    def add(self, path: Path) -> None:
        item = QListWidgetItem(path.name, self.others)
        item.setData(Qt.ItemDataRole.UserRole, str(path))
        self.others.setCurrentItem(item)
        if not self._session.decided.any():
            self.open_slide.setChecked(False)
        self._show_state()

    def set_fully_marked(self, complete: bool) -> None:
        """Kept among the reader's marks as a noted area, so it is saved, outlined and undone as they are."""
        self.message.clear()
        with self.message.catching():
            review, region = self.state.signed(self), self._region()
            if region is None:
                self._session.regions.draw("rectangle")
                self.message.say("Drag a box around the part in which you marked every infected cell, then tick again.")
            elif complete:
                review.store.change(FULLY_MARKED, [fully_marked_area(review.merged.anchors.slide, region)])
            else:
                review.store.change("Not fully marked", remove=self._fully_marked(region))
        self._count_marks()

    def _region(self) -> Region | None:
        """The drawn region or, unless it is too large for anyone to have marked in full, the picture."""
        picture = self._session.picture
        if self._session.regions.current or picture is None or picture.box.area > LARGEST_FIELD_PX:
            return self._session.regions.current
        return Region.box(*picture.box, self._session.image)

    def _fully_marked(self, region: Region | None) -> list[str]:
        review = self.state.review
        if review is None or region is None:
            return []
        anchors, shape = review.merged.anchors, fully_marked_area(review.merged.anchors.slide, region).shape
        areas = filter(is_fully_marked, review.merged.areas)
        return [area.id for area in areas if area.shape == shape and anchors.number(area) == region.image]

    def _remove_selected(self) -> None:
        self.others.takeItem(self.others.currentRow())
        self._show_state()

    def _show_state(self) -> None:
        self.message.clear()
        self.open_slide.setEnabled(self._session.slide is not None)
        for widget in self.others, self._remove:
            widget.setVisible(self.others.count() > 0)
        self._count_marks()

    def _count_marks(self) -> None:
        region = self._region()
        whole = region is not None and self._session.regions.current is None
        self.complete.setText(f"This {'field' if whole else 'region'} is fully marked")
        self.complete.setVisible(self._session.slide is not None)
        self.complete.setChecked(bool(self._fully_marked(region)))
        labels = self._session.cells.label[self._session.decided & ~self._session.cells.thick]
        infected = is_infected(labels[labels != Label.UNSURE])
        if self._session.slide is None:
            self.marked.setText("No slide is open. Open one that you marked, or add a folder of labelled cells.")
        elif len(infected):
            self.marked.setText(f"{infected.sum():,} infected and {(~infected).sum():,} other cells.")
        else:
            self.marked.setText("Confirm or correct cells in Annotate, or add a folder of labelled cells.")

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Add class folders, a dataset, or marked fields"):
            self.add(Path(folder))

    def _ask_for_slides(self) -> None:
        for file in QFileDialog.getOpenFileNames(self, "Add slides that you marked")[0]:
            self.add(Path(file))

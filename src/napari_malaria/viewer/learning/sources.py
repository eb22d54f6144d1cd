"""The Train dock's list of where the cells come from."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QFileDialog, QListWidget, QListWidgetItem, QWidget

from napari_malaria.cells import Label, is_infected
from napari_malaria.learning.dataset import Source
from napari_malaria.viewer.annotate.workspace import Workspace
from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.kit import button, column_in, hint, row


class Sources(QWidget):
    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = dock.session
        self.workspace = dock.session.shared(Workspace)  # it brings the reader's marks into the session
        self.open_slide = QCheckBox("My marks on the open slide", checked=True)
        self.open_slide.setToolTip("Every cell that you confirmed, corrected or added in the Annotate dock")
        self.marked = hint()
        self.others = QListWidget(maximumHeight=64, toolTip="The other slides and folders to learn from")
        tip = "Class folders such as NIH's, a panel's dataset, or a folder of fields that you marked"
        self._remove = button("Remove", "Take the selected one off the list", self._remove_selected)
        column = column_in(self)
        column.addWidget(self.open_slide)
        column.addWidget(self.marked)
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

    def _remove_selected(self) -> None:
        self.others.takeItem(self.others.currentRow())
        self._show_state()

    def _show_state(self) -> None:
        self.open_slide.setEnabled(self._session.slide is not None)
        for widget in self.others, self._remove:
            widget.setVisible(self.others.count() > 0)
        self._count_marks()

    def _count_marks(self) -> None:
        labels = self._session.cells.label[self._session.decided]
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

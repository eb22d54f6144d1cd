"""The Augmentation dock's controls for writing a dataset."""

from pathlib import Path

from qtpy.QtWidgets import QComboBox, QFileDialog, QFormLayout, QSpinBox, QWidget

from napari_malaria.learning.augmentation.export import export_augmented
from napari_malaria.learning.autoencoder import load_autoencoder
from napari_malaria.learning.dataset import load_cells
from napari_malaria.viewer.annotate.identity import known_reader
from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import button, column_in, hint
from napari_malaria.viewer.learning.choices import AUGMENTATION_CAPTIONS, Choices, menu
from napari_malaria.viewer.learning.parents import Parents
from napari_malaria.viewer.task import Task


class Exporting(QWidget):
    def __init__(self, dock: Dock, parents: Parents, channels: QComboBox) -> None:
        super().__init__()
        self._session, self._parents, self._channels = dock.session, parents, channels
        captions = {name: caption for name, caption in AUGMENTATION_CAPTIONS.items() if name != "none"}
        self.augmentation = menu("How the new pictures are made", captions)
        self.augmentation.setCurrentIndex(1)
        self.count = QSpinBox(minimum=1, maximum=1_000_000, value=1000, toolTip="The most pictures to write")
        self.job = Job(dock, of_slide=False)
        form, column = QFormLayout(), column_in(self)
        form.addRow("Method", self.augmentation)
        form.addRow("Pictures", self.count)
        column.addWidget(hint("From the dataset chosen above, or else from your marks on this slide."))
        column.addLayout(form)
        column.addWidget(button("Export…", "Class folders, and a table of each picture's parents and k", self._ask))
        column.addWidget(self.job)

    def export(self, folder: Path) -> None:
        source, choices = self._parents.dataset or self._session.slide, self._session.shared(Choices)
        augmentation, count, colour = (
            self.augmentation.currentData(),
            self.count.value(),
            self._channels.currentData() == "rgb",
        )
        reader, ks, autoencoder = known_reader(), choices.ks, choices.autoencoder

        def work(task: Task) -> str:
            cells = load_cells([source] if source else [], reader, progress=task)
            model = load_autoencoder(autoencoder)
            written = export_augmented(
                cells, folder, augmentation, count=count, ks=ks, colour=colour, autoencoder=model, progress=task
            )
            return f"Wrote {written:,} pictures and manifest.csv in {folder}"

        self.job.start(work, self.job.message.say, title="Exporting")

    def _ask(self) -> None:
        folder, _ = QFileDialog.getSaveFileName(self, "Name a new folder for the dataset", "augmented")
        if folder:
            self.export(Path(folder))

"""The Augmentation dock: what interpolation makes of two cells at every k, and a dataset of such cells."""

from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDockWidget,
    QFileDialog,
    QFormLayout,
    QGridLayout,
    QLabel,
    QSlider,
    QSpinBox,
    QWidget,
)

from napari_malaria.learning.augmentation.export import export_augmented
from napari_malaria.learning.augmentation.mixing import CHANGES
from napari_malaria.learning.augmentation.preview import SCORED_KS, STRIPS, PairPreview
from napari_malaria.learning.autoencoder import SHIPPED, SHIPPED_AS_PUBLISHED, load_autoencoder
from napari_malaria.learning.autoencoder.convolutional import ConvolutionalAutoencoder
from napari_malaria.learning.autoencoder.stacked import SpotAutoencoder, StackedAutoencoder
from napari_malaria.learning.dataset import load_cells
from napari_malaria.learning.experiments.charts import TITLES, draw
from napari_malaria.learning.experiments.results import PUBLISHED, Results
from napari_malaria.learning.interpolation import K_VALUES
from napari_malaria.viewer.docks.learning.choices import AUGMENTATION_CAPTIONS, Choices, menu
from napari_malaria.viewer.docks.learning.parents import ParentChooser
from napari_malaria.viewer.docks.learning.previews import FeaturePlot, FittedPictures, Pictures, ScorePlot
from napari_malaria.viewer.napari_internals import main_window_of
from napari_malaria.viewer.review_state import known_reader
from napari_malaria.viewer.widgets.controls import (
    Message,
    Section,
    ask_for_new_folder,
    button,
    column_in,
    hint,
    label,
    row,
)
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job, JobThread
from napari_malaria.viewer.widgets.plot import Plot

OURS = "Classic did best, and interpolation did not help. LeNet-5 on NIH's cut-out cells, tested on other patients."
NOTCHES = 100
ABOUT = {
    ConvolutionalAutoencoder: "It lines the cells up, and keeps the parasite's place and size as features.",
    StackedAutoencoder: "30 features of the red channel, shown as they decode. It blurs the parasite, or loses it.",
    SpotAutoencoder: "From release 0.1: these cells are redrawn from a map of spots, and are not its own output.",
}


class ExperimentCurves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.about, self.message = hint(), Message()
        self.plots = {name: Plot("The mean over the seeds, from the lowest to the highest", 190) for name in TITLES}
        self.results: Results | None = None
        column = column_in(self)
        column.addWidget(self.about)
        for name, title in TITLES.items():
            column.addWidget(label(title))
            column.addWidget(self.plots[name])
        column.addWidget(button("Open your own run…", "The results.json of 'napari-malaria experiments'", self._ask))
        column.addWidget(self.message)

    def open(self, path: Path = PUBLISHED) -> None:
        self.message.clear()
        with self.message.catching():
            self.results = Results.read(path)
            self.about.setText(OURS if path == PUBLISHED else f"The run in {path.parent.name}.")
            for name, plot in self.plots.items():
                plot.begin("", "")
                draw(plot.axes, self.results, name)
                plot.finish()

    def showEvent(self, event: object) -> None:
        if self.results is None:
            self.open()

    def _ask(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open the results of a run", "", "Results (*.json)")
        if file:
            self.open(Path(file))


class Exporting(QWidget):
    def __init__(self, dock: Dock, parents: ParentChooser, channels: QComboBox) -> None:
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

        def work(task: JobThread) -> str:
            cells = load_cells([source] if source else [], reader, progress=task)
            model = load_autoencoder(autoencoder)
            written = export_augmented(
                cells, folder, augmentation, count=count, ks=ks, colour=colour, autoencoder=model, progress=task
            )
            return f"Wrote {written:,} pictures and manifest.csv in {folder}"

        self.job.start(work, self.job.message.say, title="Exporting")

    def _ask(self) -> None:
        if folder := ask_for_new_folder(self, "Name a new folder for the dataset", "augmented"):
            self.export(folder)


class Strips(QDockWidget):
    """The paper's Figure 7, under the slide, where it has the window's width. It can be pulled out and enlarged."""

    def __init__(self, choices: Choices, side: int) -> None:
        super().__init__("Interpolation over k")
        self.setObjectName(self.windowTitle())
        self.setFeatures(
            QDockWidget.DockWidgetFeature.DockWidgetFloatable | QDockWidget.DockWidgetFeature.DockWidgetMovable
        )
        self.pictures = FittedPictures(len(K_VALUES), len(STRIPS), side, "Click a cell to move the slider to its k")
        tip = "Untick if cells at this k look unreal: training and export then skip it"
        self.ticks = [QCheckBox(f"{k:g}", checked=k in choices.ks, toolTip=tip) for k in K_VALUES]
        self.setWidget(body := QWidget())
        grid = QGridLayout(body, spacing=0)
        grid.setContentsMargins(6, 0, 6, 4)
        grid.addWidget(label("k"), 0, 0)
        for column, (k, tick) in enumerate(zip(K_VALUES, self.ticks, strict=True), 1):
            tick.toggled.connect(lambda allowed, k=k: choices.allow(k, allowed))
            grid.addWidget(tick, 0, column, Qt.AlignmentFlag.AlignHCenter)
            grid.setColumnStretch(column, 1)
        for place, caption in enumerate(STRIPS.values(), 1):
            grid.addWidget(QLabel(caption.replace(", ", ", \n")), place, 0)
            grid.setRowStretch(place, 1)
        grid.addWidget(self.pictures, 1, 1, len(STRIPS), len(K_VALUES))


class AugmentationDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, needs_slide=False)
        self.choices = self.session.shared(Choices)
        self.preview: PairPreview | None = None
        self.stack_viewer: napari.Viewer | None = None
        self._stale = False
        self.parents, self.job, self.saving = ParentChooser(self), Job(self, of_slide=False), Job(self, of_slide=False)
        self.channels = menu(
            "The paper mixes the red channel alone, shown grey", {"rgb": "Colour", "red": "Red channel"}
        )
        shipped = {str(SHIPPED): "Ours", str(SHIPPED_AS_PUBLISHED): "The paper's"}
        self.autoencoder, self.about = menu("What turns a cell into features, and back", shipped), hint()
        self.line_up = QCheckBox("Line the cells up for equation 1")
        self.line_up.setToolTip("Turn each so that its parasite lies on the right, as our autoencoder always does")
        self.large = Pictures(len(STRIPS), "A and B mixed at this k, with LeNet-5's score", caption_lines=2)
        self.k_label = label()
        self.k_label.setWordWrap(False)
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=NOTCHES, value=NOTCHES // 2)
        self.slider.setToolTip("In both equations, k = 0 takes the lesser of each pair of values, and 1 the greater")
        main = main_window_of(self.session.viewer)
        side = max(min((main.width() * 2 // 3 - 40) // len(K_VALUES), main.height() // 8), 70)
        self.strips, self.scores, self.features = Strips(self.choices, side), ScorePlot(), FeaturePlot()
        self.classic = Pictures(len(CHANGES), "Cell A under each change: none at k = 0, and the most at 1")
        self.exporting, self.experiments = Exporting(self, self.parents, self.channels), ExperimentCurves()
        own = button("Open…", "An autoencoder that you trained", self._ask_for_autoencoder)
        for widget in (
            self.parents,
            row(self.parents.browse, self.parents.more, None, self.channels),
            self.large,
            row(self.k_label, self.slider),
            row(label("Autoencoder"), self.autoencoder, own, stretching=self.autoencoder),
            self.about,
            self.line_up,
            self.scores,
            self.job,
            self._section("The 30 features that differ most", self.features),
            self._section("Classic augmentations", self.classic),
            row(
                button("Open as a stack", "The strips in a napari window, with a k axis", self.open_stack),
                button("Save figure…", "The parents and the strips as one picture", self._ask_for_figure),
            ),
            self.saving,
            self._section("Export an augmented dataset", self.exporting),
            self._section("Does it help? The experiments", self.experiments),
        ):
            self.column.addWidget(widget)
        self.column.addStretch()

        self.parents.changed.connect(self._refresh_when_seen)
        self.channels.currentIndexChanged.connect(lambda _index: self._refresh())
        self.line_up.toggled.connect(lambda _ticked: self._refresh())
        self.autoencoder.activated.connect(
            lambda _index: self.choices.use_autoencoder(Path(self.autoencoder.currentData()))
        )
        self.slider.valueChanged.connect(lambda _value: self._show_k())
        self.strips.pictures.clicked.connect(
            lambda index: self.slider.setValue(round(K_VALUES[index % len(K_VALUES)] * NOTCHES))
        )
        self.follow(self.choices.ks_changed, self._show_k)
        self.follow(self.choices.autoencoder_changed, self._refresh)
        main.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        main.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.strips)
        self.strips.hide()
        self.front_changed.connect(self.strips.setVisible)
        self.closed.connect(self.strips.deleteLater)
        self._refresh()

    @property
    def k(self) -> float:
        return self.slider.value() / NOTCHES

    def open_stack(self) -> None:
        """In a window of its own: beside a slide, 50 pixels would be lost to sight."""
        if self.preview is None:
            return
        self.stack_viewer = viewer = napari.Viewer(title="Interpolation over k", show=self.window().isVisible())
        for column, (domain, strip) in enumerate(self.preview.strips.items()):
            placement = {"scale": (K_VALUES[1], 1, 1), "translate": (0, 0, column * (strip.shape[2] + 2))}
            viewer.add_image(strip, rgb=True, name=STRIPS[domain], axis_labels=("k", "y", "x"), **placement)
        viewer.dims.axis_labels = "k", "y", "x"
        viewer.reset_view()

    def save_figure(self, path: Path) -> None:
        if (preview := self.preview) is not None:
            ks, say = self.choices.ks, self.saving.message.say
            self.saving.start(
                lambda _task: preview.save_figure(path, ks), lambda _: say(f"Saved {path}"), title="Saving"
            )

    def paintEvent(self, event: object) -> None:
        if self._stale:
            self._stale = False
            QTimer.singleShot(0, self._refresh)

    def _refresh_when_seen(self) -> None:
        # Behind another tab, a reader's every key would pay for a preview that nobody sees.
        self._stale = self.window().isVisible() and self.visibleRegion().isEmpty()
        if not self._stale:
            self._refresh()

    def _refresh(self) -> None:
        (first, second), colour = self.parents.pair, self.channels.currentData() == "rgb"
        path, line_up = self.choices.autoencoder, self.line_up.isChecked()
        if self.autoencoder.findData(str(path)) < 0:
            self.autoencoder.addItem(path.stem[:30], str(path))
        self.autoencoder.setCurrentIndex(self.autoencoder.findData(str(path)))
        self.job.start(
            lambda _task: PairPreview(first.crop(), second.crop(), colour, load_autoencoder(path), line_up),
            self._show,
            title="Mixing",
        )

    def _show(self, preview: PairPreview) -> None:
        self.preview = preview
        self.about.setText(ABOUT[type(preview.autoencoder)])
        self.parents.display(preview.parents, preview.reconstructions)
        self.strips.pictures.display(np.concatenate(list(preview.strips.values())))
        self._show_k()

    def _show_k(self) -> None:
        preview, k = self.preview, self.k
        self.k_label.setText(f"k = {k:.2f}")
        if preview is None:
            return
        self.large.display(
            [preview.pictures(name, [k])[0] for name in STRIPS],
            [
                f"{caption}\nscore {np.interp(k, SCORED_KS, preview.scores[name]):.2f}"
                for name, caption in STRIPS.items()
            ],
        )
        self.classic.display(preview.classic(k), [name.capitalize() for name in CHANGES])
        columns = np.arange(len(STRIPS) * len(K_VALUES)) % len(K_VALUES)
        ruled_out = np.flatnonzero(~np.isin(K_VALUES, self.choices.ks)[columns])
        self.strips.pictures.mark(
            np.flatnonzero(columns == round(k * (len(K_VALUES) - 1))).tolist(), ruled_out.tolist()
        )
        for plot in self.scores, self.features:
            plot.display(preview, k)

    def _ask_for_autoencoder(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "Open an autoencoder", "", "Autoencoders (*.safetensors)")[0]:
            with self.saving.message.catching():
                load_autoencoder(Path(file))
                self.choices.use_autoencoder(Path(file))

    @staticmethod
    def _section(title: str, body: QWidget) -> Section:
        section = Section(title)
        section.column.addWidget(body)
        return section

    def _ask_for_figure(self) -> None:
        file, _ = QFileDialog.getSaveFileName(
            self, "Save the figure as", "interpolation.png", "Figures (*.png *.pdf *.svg)"
        )
        if file:
            self.save_figure(Path(file) if Path(file).suffix else Path(f"{file}.png"))

"""The Augmentation dock: what interpolation makes of two cells at every k."""

from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QFileDialog, QHBoxLayout, QSlider, QWidget

from napari_malaria.learning.augmentation.classic import CHANGES
from napari_malaria.learning.augmentation.preview import SCORED_KS, Preview
from napari_malaria.learning.autoencoder import load_autoencoder
from napari_malaria.learning.interpolation import K_VALUES
from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import Section, button, hint, label, row
from napari_malaria.viewer.learning.choices import Choices, menu
from napari_malaria.viewer.learning.experiments import ExperimentCurves
from napari_malaria.viewer.learning.exporting import Exporting
from napari_malaria.viewer.learning.live_plots import FeaturePlot, ScorePlot
from napari_malaria.viewer.learning.parents import Parents
from napari_malaria.viewer.learning.pictures import Pictures

NOTCHES = 100


class AugmentationDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, needs_slide=False)
        self.choices = self.session.shared(Choices)
        self.preview: Preview | None = None
        self.stack_viewer: napari.Viewer | None = None
        self._stale = False
        self.parents, self.job, self.saving = Parents(self), Job(self, of_slide=False), Job(self, of_slide=False)
        tip = "Mix in colour, or on the red channel as published. Feature interpolation is always red, shown grey."
        self.channels = menu(tip, {"rgb": "Colour", "red": "Red channel"})
        self.shipped = button(
            "Back to the shipped autoencoder", "Stop using your own", lambda: self.choices.use_autoencoder(None)
        )
        self.large = Pictures(2, "A and B mixed at this k: pixel by pixel, and through the autoencoder's features")
        self.k_label = label()
        self.k_label.setWordWrap(False)
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=NOTCHES, value=NOTCHES // 2)
        self.slider.setToolTip("k = 0 takes the darker of the two cells at every point, and k = 1 the lighter")
        self.strips = {
            domain: Pictures(len(K_VALUES), f"{domain.capitalize()} interpolation at each k. Click one to enlarge it.")
            for domain in ("spatial", "feature")
        }
        self.scores, self.features = ScorePlot(), FeaturePlot()
        self.classic = Pictures(len(CHANGES), "Cell A under each change: none at k = 0, and the most at 1")
        self.exporting, self.experiments = Exporting(self, self.parents, self.channels), ExperimentCurves()
        for widget in (
            self.parents,
            row(self.parents.browse, self.parents.more, None, self.channels),
            self.shipped,
            self.large,
            row(self.k_label, self.slider),
            *self.strips.values(),
            self._ticks(),
            self.scores,
            hint("Spatial above, feature below. Untick a k that looks unreal: training and export then skip it."),
            self.job,
            self._section("The 30 features", self.features, open=True),
            self._section("Classic augmentations", self.classic, open=True),
            row(
                button("Open as a stack", "Both strips in a napari window, with a k axis", self.open_stack),
                button("Save figure…", "The parents and both strips as one picture", self._ask_for_figure),
            ),
            self.saving,
            self._section("Export an augmented dataset", self.exporting),
            self._section("Does it help? The experiments", self.experiments),
        ):
            self.column.addWidget(widget)
        self.column.addStretch()

        self.parents.changed.connect(self._refresh_when_seen)
        self.channels.currentIndexChanged.connect(lambda _index: self._refresh())
        self.slider.valueChanged.connect(lambda _value: self._show_k())
        for strip in self.strips.values():
            strip.clicked.connect(lambda index: self.slider.setValue(round(K_VALUES[index] * NOTCHES)))
        self.follow(self.choices.ks_changed, self._show_k)
        self.follow(self.choices.autoencoder_changed, self._refresh)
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
            viewer.add_image(strip, rgb=True, name=domain.capitalize(), axis_labels=("k", "y", "x"), **placement)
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
        autoencoder = self.choices.autoencoder
        self.shipped.setVisible(autoencoder is not None)
        self.job.start(
            lambda _task: Preview(first.crop(), second.crop(), colour, load_autoencoder(autoencoder)),
            self._show,
            title="Mixing",
        )

    def _show(self, preview: Preview) -> None:
        self.preview = preview
        self.parents.display(preview.parents, preview.reconstructions)
        for domain, strip in self.strips.items():
            strip.display(preview.strips[domain], [f"{k:.1f}" for k in K_VALUES])
        self._show_k()

    def _show_k(self) -> None:
        preview, k = self.preview, self.k
        self.k_label.setText(f"k = {k:.2f}")
        if preview is None:
            return
        self.large.display(
            [preview.pictures(domain, [k])[0] for domain in self.strips],
            [f"{name.capitalize()}, score {np.interp(k, SCORED_KS, preview.scores[name]):.2f}" for name in self.strips],
        )
        self.classic.display(preview.classic(k), [name.capitalize() for name in CHANGES])
        ruled_out = [index for index, value in enumerate(K_VALUES) if value not in self.choices.ks]
        for strip in self.strips.values():
            strip.mark(round(k * (len(K_VALUES) - 1)), ruled_out)
        for plot in self.scores, self.features:
            plot.display(preview, k)

    def _ticks(self) -> QWidget:
        holder = QWidget()
        layout = QHBoxLayout(holder, spacing=0)
        layout.setContentsMargins(0, 0, 0, 0)
        self.ticks = [
            QCheckBox(checked=k in self.choices.ks, toolTip=f"Untick if cells at k = {k:.1f} look unreal")
            for k in K_VALUES
        ]
        for k, tick in zip(K_VALUES, self.ticks, strict=True):
            tick.setStyleSheet("spacing: 0")
            tick.toggled.connect(lambda allowed, k=k: self.choices.allow(k, allowed))
            layout.addWidget(tick, 1, Qt.AlignmentFlag.AlignHCenter)
        return holder

    @staticmethod
    def _section(title: str, body: QWidget, open: bool = False) -> Section:
        section = Section(title, open)
        section.column.addWidget(body)
        return section

    def _ask_for_figure(self) -> None:
        file, _ = QFileDialog.getSaveFileName(
            self, "Save the figure as", "interpolation.png", "Figures (*.png *.pdf *.svg)"
        )
        if file:
            self.save_figure(Path(file) if Path(file).suffix else Path(f"{file}.png"))

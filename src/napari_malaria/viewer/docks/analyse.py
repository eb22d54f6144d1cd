"""The Analyse dock: one button, and what it found."""

from itertools import count
from pathlib import Path

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QHBoxLayout, QSpinBox, QWidget

from napari_malaria.analysis.export import write_results
from napari_malaria.analysis.plan import MAX_DIAMETER
from napari_malaria.cases.wording import with_missing_note
from napari_malaria.geometry import Region
from napari_malaria.methods.method import METHODS, method_named
from napari_malaria.review.navigation import Place
from napari_malaria.review.readers import Preferences
from napari_malaria.slides import open_slide
from napari_malaria.viewer.folder_watch import FolderWatch
from napari_malaria.viewer.review_state import ReviewState
from napari_malaria.viewer.widgets.controls import Section, button, form_of, heading, hint, row
from napari_malaria.viewer.widgets.dock import Dock, bring_up
from napari_malaria.viewer.widgets.focus import FocusSlider
from napari_malaria.viewer.widgets.jobs import Job
from napari_malaria.viewer.widgets.machine_count import MachineCount
from napari_malaria.viewer.widgets.opening import RecentSlides
from napari_malaria.viewer.widgets.run_control import RunControl, Scope, get_ready, start_analysis

READY_AFTER_MS = 300  # the slide is drawn first


class FieldStepper(QWidget):
    """Hidden unless the specimen has several pictures."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = session = dock.session
        self.back = button("◀", "The field before (Ctrl+Page Up)", lambda: session.step(-1))
        self.on = button("▶", "The next field (Ctrl+Page Down)", lambda: session.step(1))
        self.names = QComboBox()
        self.names.setToolTip("Go to any field of this folder")
        self.names.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.names.setMinimumContentsLength(22)
        self.names.activated.connect(self._go_to)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget, stretch in (self.back, 0), (self.names, 1), (self.on, 0):
            layout.addWidget(widget, stretch)
        dock.follow(session.slide_changed, self._list_fields)
        dock.follow(session.image_changed, self._show_place)
        self._list_fields()

    def _go_to(self, image: int) -> None:
        self._session.image = image
        self._show_place()  # it stays where it was, if that field has gone

    def _list_fields(self) -> None:
        names = self._session.slide.names if self._session.slide else []
        self.names.clear()
        self.names.addItems([f"Field {number} of {len(names)}: {name}" for number, name in enumerate(names, 1)])
        for widget in self.back, self.names, self.on:
            widget.setVisible(len(names) > 1)
        self._show_place()

    def _show_place(self) -> None:
        image = self._session.image
        self.names.setCurrentIndex(image)
        self.back.setEnabled(image > 0)
        self.on.setEnabled(image < self.names.count() - 1)


class AnalyseDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.session.shared(ReviewState)  # the reader's marks, and their layers, with no need to open Annotate
        self._models = Preferences.load().models
        self._whole_is_kept = False
        self.name, self.facts, self.fields = heading(""), hint(), FieldStepper(self)
        self.focus = FocusSlider(self)
        self.name.setMinimumWidth(1)
        self.control = RunControl(self, "Analyse", Scope.SLIDE)
        self.control.button.setToolTip("Find the cells in the chosen area, and rank whatever may be a parasite")
        self.control.requested.connect(self.analyse)
        self.watch = FolderWatch(self, self.control.job, self._analyse_arrivals)
        self.control.job.running_changed.connect(lambda _running: self._show_actions())
        self.figures = MachineCount(self)
        self.review = button("Review the suspects", "Confirm or reject cells, the most suspicious first", self._review)
        self.back = button("Back to the whole slide's result", "It was kept, and takes no new run", self._show_whole)
        self.outlines = QCheckBox("Show cells", checked=True, toolTip="Untick to see the slide bare")
        self.outlines.clicked.connect(self.show_cells)
        self.save = button("Save results…", "The machine's cells and counts, as CSV and JSON", self.ask_to_save)
        self.saving, self._readying = Job(self, of_slide=False), Job(self)
        self._readying.setParent(self)
        self._readying.hide()  # whatever goes wrong in it is told when the user presses Analyse
        self._ready_soon = QTimer(self, singleShot=True, interval=READY_AFTER_MS, timeout=self._get_ready)
        self.closed.connect(self._ready_soon.stop)

        for widget in (
            self.name,
            self.facts,
            self.fields,
            self.watch,
            self.focus,
            self.control,
            self.figures,
            self.review,
            self.back,
        ):
            self.column.addWidget(widget)
        for widget in row(self.outlines, None, self.save), self.saving, self._settings():
            self.column.addWidget(widget)
        self.column.addStretch()
        self.without_slide.addWidget(RecentSlides(self))
        self.follow(self.session.slide_changed, self._new_slide)
        self.follow(self.session.image_changed, self._describe)
        self.follow(self.session.analysis_changed, self._show_actions)
        self._new_slide()

    def analyse(self, region: Region | None = None) -> None:
        job = self.control.job
        with job.message.catching():
            method = method_named(self.session.method, self.model)
            if region is None:
                self._take_in_new_fields()
            self.show_cells(True)
            start_analysis(
                self.session,
                job,
                method,
                region,
                cell_diameter=self.diameter.value() or None,
                film=self.film.currentData(),
            )

    def _take_in_new_fields(self) -> None:
        slide, image = self.session.slide, self.session.image
        diameter, film = self.diameter.value(), self.film.currentIndex()
        if slide is None or slide.path is None or not slide.is_folder:
            return
        if (fresh := open_slide(slide.path)).names != slide.names:
            self.session.open(fresh)
            self.diameter.setValue(diameter)
            self.film.setCurrentIndex(film)
            if slide.names[image] in fresh.names:
                self.session.image = fresh.names.index(slide.names[image])

    def _analyse_arrivals(self, folder: Path) -> None:
        """The newest photograph is shown."""
        slide, diameter, film = self.session.slide, self.diameter.value(), self.film.currentIndex()
        with self.control.job.message.catching():
            self.session.open(fresh := open_slide(folder))
            self.diameter.setValue(diameter if slide and slide.path == folder else 0)
            self.film.setCurrentIndex(film if slide and slide.path == folder else 0)
            self.session.image = max(range(len(fresh.names)), key=lambda at: (folder / fresh.names[at]).stat().st_mtime)
            self.analyse()

    def show_cells(self, shown: bool) -> None:
        self.outlines.setChecked(shown)
        if self.session.overlay.layer is not None:
            self.session.overlay.layer.visible = shown

    def use_method(self, name: str) -> None:
        """Each method keeps its own analysis of a slide. The reader's marks hold for all of them."""
        if name != self.session.method:
            self.control.job.drop()
            self.session.method, self._whole_is_kept = name, False
            self.session.analysis = self.session.stored_analysis()
        self.methods.setCurrentText(name)
        self._show_model()

    @property
    def model(self) -> Path | None:
        return Path(file) if (file := self._models.get(self.session.method)) else None

    def use_model(self, model: Path | None) -> None:
        """For the chosen method, and also after a restart."""
        self._models[self.session.method] = str(model.absolute()) if model else ""
        Preferences.change(models=self._models)
        self._show_model()

    def _show_model(self) -> None:
        self.model_name.setText(self.model.name if self.model else "Built in")
        self.built_in.setVisible(self.model is not None)
        self._describe()

    def ask_to_save(self) -> None:
        slide = self.session.slide
        if slide is not None and self.session.analysis is not None:
            start = str(slide.path.parent if slide.path else Path.home())
            if folder := QFileDialog.getExistingDirectory(self, "Save the results in", start):
                self.save_in(Path(folder))

    def save_in(self, parent: Path) -> None:
        """Into a new folder, so that no earlier result is overwritten."""
        slide, analysis = self.session.slide, self.session.analysis
        if slide is None or analysis is None:
            return
        reader = self.session.shared(ReviewState).reader
        if entered := reader and Place.load(slide, reader).microns_per_pixel:
            analysis = analysis.with_scale(entered)
        stem = slide.source.stem if slide.source else "image"
        names = (f"{stem}-results" + f"-{number}" * (number > 1) for number in count(1))
        folder = next(parent / name for name in names if not (parent / name).exists())
        self.saving.start(
            lambda task: write_results(with_missing_note(slide, analysis), folder),
            lambda _nothing: self.saving.message.say(f"Saved cells.csv, fields.csv and summary.json in {folder}"),
            title="Saving",
        )

    def _settings(self) -> Section:
        self.diameter = QSpinBox(maximum=int(MAX_DIAMETER), specialValueText="Measure it", suffix=" px")
        self.diameter.setToolTip(
            "A red cell's width in pixels, or a thick film's white cell's. Set it only if outlines are the wrong size"
        )
        self.film = QComboBox(toolTip="Set it only if the film was taken for the wrong kind")
        for text, film in ("Tell from the picture", None), ("Thin", "thin"), ("Thick", "thick"):
            self.film.addItem(text, film)
        self.methods = QComboBox(toolTip="The default is for daily use. The others are the papers' methods")
        self.methods.addItems(METHODS)
        self.methods.setCurrentText(self.session.method)
        self.methods.currentTextChanged.connect(self.use_method)
        self.model_name = hint()
        self.model_name.setMinimumWidth(1)
        choose = button("Choose…", "Judge cells with a model that was made in the Train dock", self._ask_for_model)
        self.built_in = button("Reset", "Go back to the built-in model", lambda: self.use_model(None))
        model = row(self.model_name, choose, self.built_in)
        form = form_of({"Film": self.film, "Cell diameter": self.diameter, "Method": self.methods, "Model": model})
        section = Section("Settings")
        section.column.addLayout(form)
        self._show_model()
        return section

    def _ask_for_model(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Choose a trained model", "", "Models (*.onnx);;All files (*)")
        if file:
            self.use_model(Path(file))

    def _new_slide(self) -> None:
        # A diameter holds for one magnification, and would spoil the next slide's count unnoticed.
        self.diameter.setValue(0)
        self.film.setCurrentIndex(0)
        self.outlines.setChecked(True)
        self.saving.message.clear()
        self._whole_is_kept = False
        self._ready_soon.start()
        self._describe()
        self._show_actions()

    def _get_ready(self) -> None:
        if self.session.analysis is None and not self.control.job.running:
            get_ready(self.session, self._readying)

    def _describe(self) -> None:
        slide, picture = self.session.slide, self.session.picture
        if slide is not None and picture is not None:
            microns = picture.microns_per_pixel
            scale = f"{microns:.3g} µm a pixel" if microns else "scale not in the file"
            self.name.setText(slide.name)
            method = "" if self.session.method == "default" else f"\nMethod: {self.session.method}, chosen in Settings"
            method += f"\nModel: {self.model.name}, chosen in Settings" if self.model else ""
            self.facts.setText(f"{picture.box.width:,} × {picture.box.height:,} px, {scale}{method}")

    def _show_actions(self) -> None:
        analysis, idle = self.session.analysis, not self.control.job.running
        self._whole_is_kept |= analysis is not None and not analysis.partial
        self.back.setVisible(idle and self._whole_is_kept and analysis is not None and analysis.partial)
        self.review.setVisible(analysis is not None and len(analysis.cells) > 0)
        self.save.setEnabled(idle and analysis is not None)
        self.outlines.setEnabled(analysis is not None or len(self.session.cells) > 0)

    def _review(self) -> None:
        bring_up(self.session.viewer, "Annotate").gallery.begin()

    def _show_whole(self) -> None:
        self.session.analysis = self.session.stored_analysis() or self.session.analysis

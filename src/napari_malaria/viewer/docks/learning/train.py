"""The Train dock: from marks or class folders to a model of one's own."""

import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QScrollArea,
    QSpinBox,
    QWidget,
)

from napari_malaria.files import data_folder, replacing
from napari_malaria.learning.training.cards import card_lines
from napari_malaria.learning.training.outcome import TrainingOutcome, draw_confusion, draw_curves, draw_roc
from napari_malaria.learning.training.settings import (
    AUGMENTATIONS,
    CAPTIONS,
    USUAL_STEPS,
    Training,
    check_destination,
    threshold_file,
)
from napari_malaria.review.readers import Preferences
from napari_malaria.viewer.docks.analyse import AnalyseDock
from napari_malaria.viewer.docks.learning.choices import AUGMENTATION_CAPTIONS, Choices, menu
from napari_malaria.viewer.docks.learning.previews import Pictures
from napari_malaria.viewer.docks.learning.sources import Sources
from napari_malaria.viewer.docks.papers.method_view import Chosen
from napari_malaria.viewer.widgets.controls import Message, Section, button, column_in, heading, hint, label, row
from napari_malaria.viewer.widgets.dock import Dock, bring_up
from napari_malaria.viewer.widgets.jobs import Job, JobThread
from napari_malaria.viewer.widgets.plot import Plot

if TYPE_CHECKING:
    from napari_malaria.learning.loop import Step

REDRAW_SECONDS = 1.0
USED_IN = {"default": "Analyse", "lenet5": "LeNet-5", "lenet5-red": "LeNet-5", "autoencoder": "Augmentation"}
ADVICE = {
    "default": "Teaches Analyse your corrections. It needs 10 infected and 10 other cells, and is best with a hundred.",
    "lenet5": "Starts from nothing, so it needs thousands of cells.",
    "lenet5-red": "The published network. It starts from nothing, so it needs thousands of cells.",
    "autoencoder": "Learns the features of feature interpolation. It needs thousands of cells, and some minutes.",
}


def table_of(outcome: TrainingOutcome) -> str:
    """As HTML. It holds only our own words, and numbers."""
    infected, others = outcome.new.confusion.sum(axis=1)
    rows = [["", f"Found<br>of {infected:,}", f"False alarms<br>in {others:,}"]]
    if outcome.new.healthy:
        rows[0].append(f"In {outcome.new.healthy[1]:,} healthy,<br>simulated")
    for name, calls in outcome.calls.items():
        (found, _), (alarms, _) = calls.confusion
        unmarked = (calls.called & calls.unmarked).sum()
        rows.append([name.split()[0], f"{found:,}", f"{alarms:,}" + f" ({unmarked:,} unmarked)" * bool(unmarked)])
        rows[-1] += [f"{calls.healthy[0]:,}"] if calls.healthy else []
    lines = (
        f"<tr><td>{name}</td>{''.join(f'<td align=right>{cell}</td>' for cell in cells)}</tr>" for name, *cells in rows
    )
    return f"<table width=100%>{''.join(lines)}</table>"


class OutcomeView(QWidget):
    def __init__(self, actions: QWidget) -> None:
        super().__init__()
        self.outcome: TrainingOutcome | None = None
        self.verdict, self.counts, self.warning = heading(""), label(), Message()
        self.counts.setTextFormat(Qt.TextFormat.RichText)
        self.card, self.picked = hint(), hint()
        self.matrices = [Plot("Held-out cells, by their label and by the model's call", 130) for _ in range(2)]
        self.roc = Plot("The nearer a curve comes to the top left corner, the better")
        self.mistakes_title = heading("")
        self.mistakes = Pictures(4, "The surest first; some may be wrongly labelled. Click one for its origin.", 2)
        self.mistakes.clicked.connect(self._name_mistake)
        card = Section("The model's card")
        card.column.addWidget(self.card)
        column = column_in(self)
        for widget in self.verdict, self.counts, self.warning, actions, row(*self.matrices), self.roc:
            column.addWidget(widget)
        for widget in self.mistakes_title, self.mistakes, self.picked, card:
            column.addWidget(widget)
        for text in self.card, self.picked:
            text.setMinimumWidth(1)
        self.hide()

    def display(self, outcome: TrainingOutcome) -> None:
        self.outcome = outcome
        rebuilt = "The calls are LeNet-5's, on cells as each autoencoder rebuilds them."
        self.verdict.setText(outcome.verdict())
        self.counts.setText(rebuilt * (outcome.settings.model == "autoencoder") + table_of(outcome))
        self.warning.warn("\n".join(outcome.warnings))
        for plot in *self.matrices, self.roc:
            plot.begin("", "")
            plot.finish()
        draw_confusion(self.matrices[0].axes, outcome.new, "New")
        draw_confusion(self.matrices[1].axes, outcome.current, "Current")
        draw_roc(self.roc.axes, outcome)
        worst = outcome.mistakes
        self.mistakes_title.setText(
            "The new model's worst mistakes" if len(worst) else "The new model made no mistakes"
        )
        self.mistakes.display([mistake.picture for mistake in worst], [mistake.caption for mistake in worst])
        self.mistakes.mark()
        self.picked.clear()
        self.card.setText("\n".join(card_lines(outcome.card)))
        self.show()

    def _name_mistake(self, index: int) -> None:
        if self.outcome is not None:
            self.mistakes.mark([index])
            self.picked.setText(self.outcome.mistakes[index].origin)


class TrainDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, needs_slide=False)
        self.choices, self.sources = self.session.shared(Choices), Sources(self)
        self.model = menu(
            "The default classifier is the one that Analyse uses. The others are for research.",
            {str(name): caption for name, caption in CAPTIONS.items()},
        )
        self.augmentation = menu("How the cells are varied. Classic turns, shifts, flips, zooms and tints them.", {})
        self.advice, self.ks = hint(), hint()
        self.steps = QSpinBox(
            maximum=1_000_000, singleStep=100, toolTip="How long to train: each step shows it a few dozen cells"
        )
        self.seed = QSpinBox(
            maximum=1_000_000, toolTip="The same seed holds out the same cells, and trains the same model"
        )
        self.start = button(
            "Train", "Your current model stays in use until you say otherwise", self.train, primary=True
        )
        self.job, self.saved = Job(self, of_slide=False), Message()
        self.job.cancel_button.setToolTip("Stop, and keep no model")
        self.curves = Plot(
            "Lower is better. If only the training curve falls, the model is learning its cells by heart.", 150
        )
        self.use = button("", "Put this model to work", self.use_model)
        tip = "Use the shipped model in Analyse, with its threshold set for films of these colours"
        self.threshold = button("Move the threshold", tip, lambda: self.use_model(threshold=True))
        copy = button("Save a copy…", "The new model as one file, with its card inside", self._ask)
        column_in(actions := QWidget(), row(self.threshold, self.use), copy)
        self.result = OutcomeView(actions)

        form, more, settings = QFormLayout(), QFormLayout(), Section("Settings")
        form.addRow("Model", self.model)
        form.addRow("Augmentation", self.augmentation)
        more.addRow("Steps", self.steps)
        more.addRow("Seed", self.seed)
        settings.column.addLayout(more)
        for widget in heading("Learn from"), self.sources:
            self.column.addWidget(widget)
        self.column.addLayout(form)
        for widget in self.advice, self.ks, settings, self.start, self.job, self.curves, self.saved, self.result:
            self.column.addWidget(widget)
        self.column.addStretch()
        self._once_laid_out = QTimer(self, singleShot=True, interval=100, timeout=self._scroll_to_outcome)
        self.model.currentIndexChanged.connect(lambda _index: self._show_model())
        self.augmentation.currentIndexChanged.connect(lambda _index: self._show_ks())
        self.job.running_changed.connect(self.start.setDisabled)
        self.follow(self.choices.ks_changed, self._show_ks)
        self.follow(self.session.slide_changed, self.job.message.clear)  # an error was about the last slide's marks
        self._show_model()

    def train(self) -> None:
        settings = Training(
            model=self.model.currentData(),
            augmentation=self.augmentation.currentData(),
            ks=self.choices.ks,
            steps=self.steps.value(),
            seed=self.seed.value(),
        )
        sources, reader, current = self.sources.chosen, self.sources.state.reader, self._current_model(settings)
        # Kept at once, so that closing the window loses no training.
        name = f"{settings.model}-{datetime.now():%Y-%m-%d-%H%M%S}{settings.suffix}"
        out = data_folder() / "models" / name

        def work(task: JobThread) -> TrainingOutcome:
            from napari_malaria.learning.training.run import train

            history, drawn = [], 0.0

            def watch(step: Step) -> None:
                nonlocal drawn
                history.append(step)
                if time.monotonic() - drawn > REDRAW_SECONDS:
                    drawn = time.monotonic()
                    task.post(self._draw, history.copy())

            return train(sources, out, settings, reader=reader, current=current, on_step=watch, progress=task)

        for widget in self.curves, self.saved, self.result:
            widget.hide()
        self.job.start(work, self._show_outcome, title="Training")

    def use_model(self, threshold: bool = False) -> None:
        if (outcome := self.result.outcome) is None:
            return
        model = outcome.settings.model
        dock = bring_up(self.session.viewer, USED_IN[model])
        if isinstance(dock, AnalyseDock):
            dock.use_method("default")
            dock.use_model(threshold_file(outcome.path) if threshold else outcome.path)
        elif model == "autoencoder":
            self.choices.use_autoencoder(outcome.path)
        else:
            self.session.shared(Chosen).otsu_lenet.update(model=outcome.path)

    def save_copy(self, path: Path) -> None:
        if (outcome := self.result.outcome) is not None:
            with self.saved.catching():
                check_destination(path, outcome.settings)
                with replacing(path) as draft:
                    shutil.copyfile(outcome.path, draft)
                self.saved.say(f"Saved as {path}")

    def _current_model(self, settings: Training) -> Path | None:
        if settings.model == "default":
            return Path(file) if (file := Preferences.load().models.get("default")) else None
        return (
            self.choices.autoencoder
            if settings.model == "autoencoder"
            else self.session.shared(Chosen).otsu_lenet.value.model
        )

    def _draw(self, history: list[Step]) -> None:
        self.curves.begin("", "")
        draw_curves(self.curves.axes, history)
        self.curves.finish()

    def _show_outcome(self, outcome: TrainingOutcome) -> None:
        self._draw(outcome.history)
        self.use.setText(f"Use in {USED_IN[outcome.settings.model]}")
        self.threshold.setVisible(outcome.threshold is not None)
        self.saved.say(f"Kept as {outcome.path}")
        self.result.display(outcome)
        self._once_laid_out.start()

    def _scroll_to_outcome(self) -> None:
        """On a laptop it would otherwise lie below the window's edge."""
        self.findChild(QScrollArea).verticalScrollBar().setValue(self.start.y() - self.column.spacing())

    def _show_model(self) -> None:
        model = self.model.currentData()
        self.augmentation.clear()
        for name in AUGMENTATIONS[model]:
            self.augmentation.addItem(AUGMENTATION_CAPTIONS[name], name)
        self.advice.setText(ADVICE[model])
        self.steps.setSpecialValueText(f"Usual ({USUAL_STEPS[model]:,})")

    def _show_ks(self) -> None:
        self.ks.setVisible(self.augmentation.currentData() not in (None, "none", "classic"))
        allowed = ", ".join(f"{k:g}" for k in self.choices.ks) or "none"
        self.ks.setText(f"Values of k, as ticked in the Augmentation dock: {allowed}")

    def _ask(self) -> None:
        if (outcome := self.result.outcome) is not None:
            suffix = outcome.settings.suffix
            file, _ = QFileDialog.getSaveFileName(self, "Save the model as", outcome.path.name, f"Models (*{suffix})")
            if file:
                self.save_copy(Path(file))

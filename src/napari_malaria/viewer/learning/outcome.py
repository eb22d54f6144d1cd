"""A finished training: the new model beside the current one."""

from qtpy.QtWidgets import QWidget

from napari_malaria.learning.training.cards import card_lines
from napari_malaria.learning.training.charts import draw_confusion, draw_roc
from napari_malaria.learning.training.outcome import Outcome
from napari_malaria.viewer.kit import Message, Section, column_in, heading, hint, label, row
from napari_malaria.viewer.learning.pictures import Pictures
from napari_malaria.viewer.plot import Plot


class OutcomeView(QWidget):
    def __init__(self, actions: QWidget) -> None:
        super().__init__()
        self.outcome: Outcome | None = None
        self.verdict, self.warning, self.card, self.picked = label(), Message(), hint(), hint()
        self.matrices = [Plot("Held-out cells, by their label and by the model's call", 130) for _ in range(2)]
        self.roc = Plot("The nearer a curve comes to the top left corner, the better")
        self.mistakes_title = heading("")
        self.mistakes = Pictures(4, "The surest first; some may be wrongly labelled. Click one for its origin.", 2)
        self.mistakes.clicked.connect(self._name_mistake)
        card = Section("The model's card")
        card.column.addWidget(self.card)
        column = column_in(self)
        for widget in heading("On cells held out"), self.verdict, self.warning, actions, row(*self.matrices), self.roc:
            column.addWidget(widget)
        for widget in self.mistakes_title, self.mistakes, self.picked, card:
            column.addWidget(widget)
        for text in self.card, self.picked:
            text.setMinimumWidth(1)
        self.hide()

    def display(self, outcome: Outcome) -> None:
        self.outcome = outcome
        rebuilt = "The calls are LeNet-5's, on cells as each autoencoder rebuilds them. "
        self.verdict.setText(rebuilt * (outcome.settings.model == "autoencoder") + outcome.verdict())
        self.warning.warn("\n".join(outcome.warnings))
        for plot in *self.matrices, self.roc:
            plot.begin("", "")
            plot.finish()
        draw_confusion(self.matrices[0].axes, outcome.new, "New")
        draw_confusion(self.matrices[1].axes, outcome.current, "Current")
        draw_roc(self.roc.axes, outcome)
        worst = outcome.worst_mistakes()
        self.mistakes_title.setText(
            "The new model's worst mistakes" if len(worst) else "The new model made no mistakes"
        )
        self.mistakes.display(outcome.held_out.pictures[worst], [outcome.mistake(cell) for cell in worst])
        self.mistakes.mark()
        self.picked.clear()
        self.card.setText("\n".join(card_lines(outcome.card)))
        self.show()

    def _name_mistake(self, index: int) -> None:
        if self.outcome is not None:
            self.mistakes.mark(index)
            self.picked.setText(str(self.outcome.held_out.names[self.outcome.worst_mistakes()[index]]))

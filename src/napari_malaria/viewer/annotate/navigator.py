"""The map, the scale bar and the sweep's buttons, in a corner of the slide's canvas."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QInputDialog, QOpenGLWidget, QWidget

from napari_malaria.viewer.annotate.keys import NEXT_FIELD, PREVIOUS_FIELD
from napari_malaria.viewer.annotate.overview import Overview
from napari_malaria.viewer.annotate.scale_bar import ScaleBar
from napari_malaria.viewer.annotate.slide_desk import SlideDesk
from napari_malaria.viewer.annotate.stage import Stage
from napari_malaria.viewer.kit import column_in, label, row

STYLE = """
QFrame#navigator { background: #262930; border-radius: 4px; }
QFrame#navigator QWidget { background: transparent; color: white; font-size: 11px; }
QFrame#navigator QPushButton { background: #414851; }
"""
MARGIN = 8


class Navigator(QFrame):
    def __init__(self, desk: SlideDesk, stage: Stage) -> None:
        super().__init__(desk, objectName="navigator")
        self._session, self._stage = desk.session, stage
        self.overview, self.scale_bar, self.progress = Overview(desk.session), ScaleBar(desk.session), label()
        self.progress.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.progress.setToolTip("How much of this picture you have looked at, close enough to judge cells")
        back = desk.key_button("Back", PREVIOUS_FIELD, "To the field before", partial(stage.sweep, -1))
        on = desk.key_button("Next field", NEXT_FIELD, "Sweep the slide, field by field", partial(stage.sweep, 1))
        self.fold_button = desk.key_button("–", "", "Hide or show the map", self._fold)
        self.fold_button.setFixedWidth(20)
        column = column_in(self, margin=4)
        column.setSpacing(2)
        column.setSizeConstraint(column.SizeConstraint.SetFixedSize)
        column.addWidget(self.overview, alignment=Qt.AlignmentFlag.AlignHCenter)
        for widget in self.progress, row(back, on, self.fold_button), self.scale_bar:
            column.addWidget(widget)
        self.setStyleSheet(STYLE)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)  # a click on the map is none on the slide
        self.hide()
        stage.picture_changed.connect(self._show_picture)
        self.scale_bar.clicked.connect(self._ask_for_scale)
        stage.looked.connect(self._show_progress)

    def place_on(self, canvas: QWidget) -> None:
        if self.parent() is not canvas:
            self.setParent(canvas)
            self.move(MARGIN, MARGIN)
            self._show_picture()

    def resizeEvent(self, event: Any) -> None:
        if isinstance(self.parent(), QOpenGLWidget):
            self._session.view.covered = self.geometry().right() + 1, self.geometry().bottom() + 1

    def follow_view(self) -> None:
        self.overview.update()
        self.scale_bar.update()

    def closeEvent(self, event: Any) -> None:
        self.overview.thumbnails.clear()
        self._session.view.covered = 0, 0

    def _show_picture(self) -> None:
        picture = self._session.picture
        self.overview.show_picture(picture, self._stage.coverage)
        self.setVisible(picture is not None and isinstance(self.parent(), QOpenGLWidget))
        self._show_progress()

    def _show_progress(self) -> None:
        self.scale_bar.entered = self._stage.entered_scale
        self.scale_bar.update()
        if (coverage := self._stage.coverage) is not None:
            share = f"{coverage.share:.0%}" if not 0 < coverage.share < 0.01 else "<1%"
            self.progress.setText(" · ".join(filter(None, [self._stage.field, f"{share} seen"])))
            self.overview.redraw_soon()

    def _ask_for_scale(self) -> None:
        question = "Micrometres across one pixel of this slide (0 to forget it):"
        scale, accepted = QInputDialog.getDouble(
            self.window(), "Scale", question, self._stage.entered_scale or 0, 0, 100, 3
        )
        if accepted:
            self._stage.enter_scale(scale or None)

    def _fold(self) -> None:
        self.overview.setVisible(self.overview.isHidden())
        self.fold_button.setText("+" if self.overview.isHidden() else "–")

import numpy as np
import pytest

from napari_malaria.cells import Cells, Label
from napari_malaria.review.consensus import agreed_labels, consensus_of

RED, RING, SCHIZONT, UNSURE = Label.RED_CELL, Label.RING, Label.SCHIZONT, Label.UNSURE


@pytest.mark.parametrize(
    ("votes", "label"),
    [
        ((RING, RING, 0), RING),
        ((RED, RED, RED), RED),
        ((RING, 0, SCHIZONT), Label.INFECTED),
        ((RING, Label.GAMETOCYTE, Label.INFECTED), Label.INFECTED),
        ((RING, RING, RED), 0),
        ((RING, RING, UNSURE), 0),
        ((UNSURE, UNSURE, 0), 0),
        ((RED, Label.ARTEFACT, 0), 0),
        ((RING, 0, 0), 0),
        ((0, 0, 0), 0),
    ],
)
def test_the_rule(votes, label):
    assert agreed_labels(np.array([votes], np.uint8)).tolist() == [label]


def marks(*rows):
    x, label, image = np.array(rows).reshape(-1, 3).T
    return Cells.at(x, 50, 20, label, image=image)


def test_free_marks_are_matched_by_position_within_their_field():
    agreed = consensus_of(
        {
            "a": marks((100, RING, 0), (140, RED, 0), (300, RING, 0), (500, RING, 0)),
            "b": marks((106, SCHIZONT, 0), (134, RED, 0), (302, RED, 0), (500, RING, 1)),
            "c": marks(),
        },
        diameter=40,
    )
    assert (agreed.cells.x.tolist(), agreed.cells.label.tolist()) == ([103, 137], [Label.INFECTED, RED])
    assert (agreed.disputed, agreed.read_once) == (1, 2)


def test_two_marks_of_one_reader_are_no_agreement():
    assert not len(consensus_of({"a": marks((100, RING, 0), (101, RING, 0)), "b": marks()}, 40).cells)
    agreed = consensus_of({"a": marks((100, RING, 0)), "b": marks((112, RED, 0), (101, RING, 0))}, 40)
    assert agreed.votes.tolist() == [[RING, RING]]

from dataclasses import replace

import numpy as np
import pytest

from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Cells, Label
from napari_malaria.cells.index import cells_under
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.progress import Cancelled
from napari_malaria.review.decisions import Review
from napari_malaria.review.filters import Filter, GalleryOrder, Status
from napari_malaria.review.marks import Mark, Purpose
from napari_malaria.review.merged import Merged
from napari_malaria.slides import open_slide, slide_from_array


def table(review):
    cells, reviewed = review.merged.cells, review.merged.reviewed
    rows = zip(cells.image, cells.x, cells.y, cells.label, cells.counted, reviewed, strict=True)
    return sorted(row for row in rows if row[3])


def test_decisions_override_the_machine_and_leave_its_table_alone(review, analysis):
    review.decide([0], Label.RED_CELL)
    review.accept([0, 1, 5])
    assert review.merged.reader_label[[0, 1, 2, 5]].tolist() == [Label.RED_CELL, Label.RING, 0, Label.RED_CELL]
    assert (review.merged.tally.infected_cells, analysis.tally.infected_cells) == (2, 3)


def test_the_first_mark_of_each_class_on_a_fresh_slide(slide):
    review = Review(slide, "A")
    for _ in range(2):
        rows = [review.add(90 * label, 50, label) for label in Label]
        assert set(review.merged.tally.by_label.values()) == {1}
        review.delete(rows)
        assert set(review.merged.tally.by_label.values()) == {0}


def test_five_deleted_marks_return_in_one_step(review):
    rows = [review.add(100 * n, 700, Label(n)) for n in range(1, 6)]
    before = dict(review.store.marks), table(review)
    review.delete(rows)
    assert review.undo() == rows
    assert (review.store.marks, table(review)) == before
    review.redo()
    assert not review.store.marks


def test_corrections_outlive_and_override_every_new_analysis(review, slide, analysis):
    review.decide(range(10), Label.SCHIZONT)
    rng = np.random.default_rng(0)
    shuffled = analysis.cells[rng.permutation(20)]
    for cells in shuffled.transformed(1, 6, -5), analysis.cells[:3], Cells.empty():
        merged = Review(slide, "first reader", replace(analysis, cells=cells)).merged
        assert (merged.cells.label == Label.SCHIZONT).sum() == merged.reviewed.sum() == 10
        assert merged.tally.by_label[Label.SCHIZONT] == (10 if len(cells) else 0)
        assert (len(merged.cells), merged.tally.by_label[Label.RING]) == (max(len(cells), 10), 0)


def test_two_marked_cells_stay_two_when_an_analysis_runs_them_together(review, analysis):
    review.decide([0, 1], Label.RING)
    review.set_analysis(replace(analysis, cells=Cells.at([140], 100, 80)))
    assert (review.merged.tally.infected_cells, review.merged.tally.red_cells) == (2, 2)


@pytest.mark.parametrize("other", [Label.RING, Label.RED_CELL])
def test_two_marks_on_one_cell_count_once_and_a_parasite_speaks_for_it(review, slide, analysis, other):
    review.store.change("Import", [Mark(398, 100, other), Mark(416, 100, Label.RING), Mark(400, 95, Label.PLATELET)])
    before = table(review)
    for merged in review.merged, Review(slide, "first reader", analysis).merged:
        assert (merged.tally.red_cells, merged.tally.infected_cells) == (20, 4)
        assert merged.tally.by_label[Label.PLATELET] == 1
    for change in lambda: review.decide([3], Label.RED_CELL), lambda: review.delete([3]):
        change()
        assert (review.merged.tally.infected_cells, len(review.store.marks) <= 2) == (3, True)
        review.undo()
        assert (table(review), len(review.store.marks)) == (before, 3)
    assert review.move(3, 500, 100) == 4
    assert review.merged.tally.infected_cells == 4


def test_two_marks_on_one_missed_cell_count_once_and_a_mark_on_a_rim_adds_no_cell(review):
    marks = [
        Mark(800, 700, Label.RING),
        Mark(824, 700, Label.RING),
        Mark(862, 700, Label.RING),
        Mark(423, 100, Label.RING),
    ]
    review.store.change("Import", marks)
    assert (review.merged.tally.red_cells, review.merged.tally.infected_cells) == (22, 6)
    assert review.row_at(423, 100) == review.merged.row_of[marks[3].id] == 3
    review.delete([review.merged.row_of[marks[1].id]])
    assert (review.merged.tally.red_cells, len(review.store.marks)) == (21, 2)


def test_marks_count_only_where_a_cancelled_run_got_to(monkeypatch):
    def stop(done, _total):
        if done >= 2:
            raise Cancelled

    smear = simulate(1600, 1200, diameter=40, seed=1, parasitaemia=0.3)
    slide, parasites = slide_from_array(smear.image), smear.cells[smear.cells.label == Label.RING]
    monkeypatch.setattr(DefaultMethod, "block_cells", 9)
    marks = [Mark(float(x), float(y), Label.RING) for x, y in zip(parasites.x, parasites.y, strict=True)]
    partial = Merged(slide, analyze(slide, cell_diameter=40, progress=stop), marks)
    assert 0 < partial.cells.counted[partial.reviewed].sum() < len(marks) / 2 and partial.tally.percent < 45
    assert not Merged(slide, analyze(slide, cell_diameter=7.5), marks).cells.counted.any()


def test_a_moved_mark_frees_one_cell_and_takes_another(review):
    review.decide([0], Label.SCHIZONT)
    review.decide([7], Label.PLATELET)
    review.set_note(0, "pigment")
    assert review.move(0, 302, 198) == 7
    assert review.merged.cells.label[[0, 7]].tolist() == [Label.RING, Label.SCHIZONT]
    assert [mark.note for mark in review.store.marks.values()] == ["pigment"]
    with pytest.raises(InputError, match="outside"):
        review.move(7, -5, 10)


def test_a_note_confirms_nothing(review):
    review.set_note(0, "a platelet?")
    assert review.merged.cells.label[0] == Label.UNSURE


def test_regions_choose_what_is_counted(review):
    review.add_area(Region.box(50, 50, 350, 250), Purpose.COUNT)
    hole = review.add_area(Region.box(50, 50, 150, 150), Purpose.LEAVE_OUT)
    review.add(700, 700, Label.RING)
    assert (review.merged.tally.red_cells, review.merged.tally.infected_cells) == (5, 2)
    review.delete_area(hole)
    assert review.merged.tally.red_cells == 6
    with pytest.raises(InputError, match="no area"):
        review.add_area(Region.box(5, 5, 5, 90), Purpose.COUNT)


def test_a_region_to_count_leaves_the_other_fields_whole(folder, analysis):
    cells = Cells.joined([analysis.cells, replace(analysis.cells, image=np.ones(20, np.int32))])
    review = Review(open_slide(folder), "A", replace(analysis, cells=cells))
    review.add_area(Region.box(50, 50, 350, 250, image=1), Purpose.COUNT)
    assert np.bincount(cells.image[review.merged.cells.counted]).tolist() == [20, 6]


def test_a_parasite_added_where_no_cells_were_counted_does_not_raise_the_count(review, analysis):
    gap = LeftOut(Box(600, 0, 700, 100), "blurred")
    review.set_analysis(replace(analysis, region=Region.box(0, 0, 700, 500), left_out=(gap,)))
    rows = [review.add(x, y, Label.RING) for x, y in ((650, 50), (900, 700), (650, 300))]
    assert review.merged.cells.counted[rows].tolist() == [False, False, True]


def test_marks_keep_to_their_field_when_fields_are_renamed_or_replaced(folder, photograph):
    Review(open_slide(folder), "A").add(50, 50, Label.RING, image=1)
    (folder / "b.png").rename(folder / "z.png")
    photograph(folder / "b.png", seed=9)
    assert Review(open_slide(folder), "A").merged.cells.image.tolist() == [4]
    (folder / "z.png").unlink()
    review = Review(open_slide(folder), "A")
    assert (len(review.merged.cells), len(review.store.marks)) == (0, 1)


def test_marks_still_show_when_their_folder_has_gone(folder):
    review = Review(open_slide(folder), "A")
    review.add(50, 50, Label.RING, image=1)
    folder.rename(folder.with_name("unplugged"))
    review.decide([0], Label.SCHIZONT)
    review.set_analysis(None)
    assert review.merged.cells.label.tolist() == [Label.SCHIZONT]


@pytest.mark.parametrize("seed", range(3))
def test_any_work_shows_as_it_would_on_reopening_and_undoes_to_nothing(review, slide, analysis, seed):
    rng, untouched = np.random.default_rng(seed), table(review)
    for _ in range(60):
        (x, y), label = rng.uniform(60, 260, 2), Label(rng.integers(1, 11))
        marked = list(review.merged.mark_at)
        match rng.integers(8):
            case 0:
                review.decide(rng.choice(len(review.merged.cells), 3, replace=False), label)
            case 1 if marked:
                review.move(rng.choice(marked), x, y)
            case 2 if marked:
                review.delete([rng.choice(marked)])
            case 3:
                review.undo() if rng.random() < 0.6 else review.redo()
            case 4:
                review.add_area(Region.box(x, y, x + 90, y + 90), list(Purpose)[label % 3])
            case 5:
                review.store.change("Import", [Mark(x, y, label), Mark(x + 9, y, Label.RING)])
            case _:
                review.add(x, y, label)
    assert table(review) == table(Review(slide, "first reader", analysis)) != untouched
    while review.store.next_undo:
        review.undo()
    assert table(review) == untouched


@pytest.mark.parametrize("count", [1, 9, 400])
def test_matching_agrees_with_trying_every_cell(count):
    rng = np.random.default_rng(count)
    cells = Cells.at(*rng.uniform(0, 1500, (2, 900)), 30, image=rng.integers(0, 2, 900))
    image, (x, y) = rng.integers(0, 2, count), rng.uniform(-20, 1520, (2, count))
    apart = np.where(image[:, None] == cells.image, np.hypot(x[:, None] - cells.x, y[:, None] - cells.y), np.inf)
    assert cells_under(cells, image, x, y)[0].tolist() == np.where(apart.min(1) <= 37.5, apart.argmin(1), -1).tolist()


def test_the_most_suspicious_come_first_and_filters_narrow_them(review):
    order = GalleryOrder(review.merged)
    assert order.rows(Filter()).tolist() == [1, 2, 0, *range(19, 2, -1)]
    review.accept([1])
    review.decide([2], Label.RED_CELL)
    added = review.add(800, 700, Label.RING)
    review.set_note(added, "missed")
    assert order.rows(Filter((Label.RING,))).tolist() == [added, 1, 0]
    assert order.rows(Filter(status=Status.UNREVIEWED, lowest_score=0.4)).tolist() == [0, 19]
    assert order.rows(Filter(status=Status.REVIEWED, highest_score=0.9)).tolist() == [2]
    assert order.rows(Filter(status=Status.CORRECTED)).tolist() == [added, 2]
    assert order.rows(Filter(status=Status.NOTED)).tolist() == [added]
    review.add_area(Region.box(50, 50, 150, 150), Purpose.LEAVE_OUT)
    assert order.rows(Filter(status=Status.LEFT_OUT)).tolist() == [0]
    assert 0 not in order.rows(Filter())

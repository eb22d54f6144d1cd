import csv
import shutil
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.cases.details import Details, patient_of
from napari_malaria.cells import Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.learning.cutouts import class_folders
from napari_malaria.progress import Cancelled
from napari_malaria.review.panels.packet import Packet
from napari_malaria.review.panels.panel import Panel, export_dataset, write_disagreements
from napari_malaria.review.panels.plan import Assignment, Design, Origin, PanelPlan
from napari_malaria.review.panels.sampling import create_panel
from napari_malaria.review.panels.votes import Votes
from napari_malaria.review.snapshots import snapshot

STORED = Path(__file__).parent / "stored"
RED, RING, SCHIZONT, UNSURE = Label.RED_CELL, Label.RING, Label.SCHIZONT, Label.UNSURE


@pytest.fixture
def drawn(analysed_slide, tmp_path):
    """A panel of 80 cells from two slides, and each cell's true label and picture."""
    slides = {name: analysed_slide(name, seed, 0.3) for seed, name in enumerate(["one.png", "two.png"])}
    Details(slides["one.png"][0]).change(specimen={"patient": "=P1"})
    panel = create_panel(
        tmp_path / "panel", [slide for slide, *_ in slides.values()], Design(cells=80, seed=3), patient_of=patient_of
    )
    truth, pictures = [], []
    for origin in panel.plan.cells:
        slide, analysis, labels = slides[origin.slide]
        truth.append(Label(labels[np.hypot(analysis.cells.x - origin.x, analysis.cells.y - origin.y).argmin()]))
        pictures.append(snapshot(slide.pictures[0], origin.x, origin.y, 40)[::8, ::8])
    return panel, truth, np.array(pictures, float)


def read(file, pictures, call):
    """As a reader does it: each cell is known by its picture alone. Returns the cells in the order seen."""
    packet = Packet(file)
    seen = [
        int(abs(pictures - packet.picture(place)[::8, ::8]).sum((1, 2, 3)).argmin()) for place in range(len(packet))
    ]
    for label in Label:
        packet.decide([place for place, cell in enumerate(seen) if call(cell) is label], label)
    return packet, seen


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_four_readers_with_known_errors_give_exactly_the_expected_dataset(drawn, tmp_path):
    panel, truth, pictures = drawn
    infected = [bool(is_infected(np.array(label))) for label in truth]
    errors = [
        lambda cell: truth[cell],
        lambda cell: RED if infected[cell] and cell % 3 == 0 else truth[cell],  # misses parasites
        lambda cell: SCHIZONT if truth[cell] is RING else UNSURE if cell % 7 == 0 else truth[cell],  # confuses stages
        lambda cell: RING if not infected[cell] and cell % 4 == 0 else truth[cell],  # sees parasites in platelets
    ]
    votes = {cell: [] for cell in range(80)}
    for number, call in enumerate(errors):
        file = panel.cells_file(number)
        if remote := number % 2:
            file = Path(shutil.copy(file, tmp_path))
        packet, seen = read(file, pictures, call)
        if remote:
            packet.save_answers(tmp_path / "back.answers")
            assert panel.collect(tmp_path / "back.answers") == panel.collect(tmp_path / "back.answers") == number
        assert len(set(seen)) == 40 and seen != sorted(seen)
        for cell in seen:
            votes[cell].append(call(cell))

    expected, disputed = {}, []
    for cell, (one, other) in votes.items():
        if one is other is not UNSURE:
            expected[cell] = one.key, "0"
            continue
        if {one, other} == {RING, SCHIZONT}:
            expected[cell] = "infected", "0"
        disputed.append(cell)
    assert len(disputed) > 8 and ("infected", "0") in expected.values()
    place = {(origin.slide, origin.x, origin.y): cell for cell, origin in enumerate(panel.plan.cells)}

    def exported(**options):
        export_dataset(panel, tmp_path / "set", **options)
        rows = rows_of(tmp_path / "set" / "manifest.csv")
        on_disk = {(cutout.path, cutout.label.key) for cutout in class_folders(tmp_path / "set")}
        assert on_disk == {(tmp_path / "set" / row["file"], row["label"]) for row in rows}
        assert {(row["slide"], row["patient"]) for row in rows} == {("one.png", "'=P1"), ("two.png", "")}
        return {
            place[row["slide"], float(row["x"]), float(row["y"])]: (row["label"], row["adjudicated"]) for row in rows
        }

    assert exported() == expected
    write_disagreements(panel.outcome(), tmp_path / "table.csv")
    table = {int(row["cell"]): row["votes"] for row in rows_of(tmp_path / "table.csv")}
    assert {cell: [vote.split(": ")[1] for vote in text.split("; ")] for cell, text in table.items()} == {
        cell: [vote.key for vote in votes[cell]] for cell in disputed
    }

    third = panel.cells_file(panel.adjudicate("Third"))
    _, seen = read(third, pictures, lambda cell: UNSURE if cell == disputed[0] else truth[cell])
    assert sorted(seen) == disputed
    assert exported() == expected | {cell: (truth[cell].key, "1") for cell in disputed[1:]}
    assert exported(adjudicated=False) == expected
    assert np.flatnonzero(panel.outcome().queued).tolist() == disputed[:1]
    with pytest.raises(InputError, match="given every disputed cell already"):
        panel.adjudicate("third")


def test_the_draw_is_even_and_a_readers_file_tells_nothing(drawn):
    panel, truth, _ = drawn
    assert Counter(origin.slide for origin in panel.plan.cells) == {"one.png": 40, "two.png": 40}
    assert is_infected(np.array(truth)).sum() >= 36
    assert all(20 <= origin.x <= 620 and 20 <= origin.y <= 460 for origin in panel.plan.cells)
    assert [each.segments for each in panel.plan.assignments] == [(0, 3), (0, 1), (1, 2), (2, 3)]
    with zipfile.ZipFile(panel.cells_file(0)) as file:
        assert set(file.namelist()) == {"cover.json", *(f"{place}.jpg" for place in range(40))}
    assert Packet(panel.cells_file(0)).cover.model_dump().keys() == {"version", "subject", "reader", "cells"}
    assert panel.cells_file(0).stat().st_size < 40 * 10_000


@given(st.integers(2, 9), st.integers(1, 12), st.integers(2, 9))
def test_every_segment_is_read_enough_and_every_reader_has_work(readers, segments, reads):
    design = Design(readers=[str(n) for n in range(readers)], segments=segments, reads=min(reads, readers))
    assigned = design.segments_by_reader().values()
    assert all(own and len(set(own)) == len(own) for own in assigned)
    assert all(sum(segment in own for own in assigned) >= design.reads for segment in range(segments))


@pytest.mark.parametrize(
    ("readers", "cause"), [(["A"], "at least 2"), (["Ann", "ANN "], "twice"), (["A", " "], "name")]
)
def test_one_reader_cannot_be_two(readers, cause):
    with pytest.raises(InputError, match=cause):
        Design().changed(readers=readers)


def test_kappa_on_a_worked_example():
    """20 both infected, 15 both not, 5 and 10 split: 0.7 observed; by chance 0.5 (Cohen) and 0.505 (Fleiss)."""
    votes = np.array([(RING, SCHIZONT)] * 20 + [(RING, RED)] * 5 + [(RED, RING)] * 10 + [(RED, RED)] * 15 + [(RED, 0)])
    origin = Origin(slide="s", patient="", image="s", x=0, y=0)
    plan = PanelPlan(
        id="0" * 32, cells=[origin] * 51, assignments=[Assignment(reader=r, cells=range(51)) for r in "AB"]
    )
    outcome = Votes(plan, votes.astype(np.uint8))
    assert outcome.pairs() == [(("A", "B"), 50, 35, pytest.approx(0.4))]
    assert outcome.kappa() == pytest.approx(0.195 / 0.495)
    assert outcome.progress(1) == "B: 50 of 51 read"
    assert outcome.summary() == (
        "51 cells: 15 agreed, 0 adjudicated, 35 waiting for a third reader (20 over the stage), 1 not yet read twice."
    )


def test_stages_have_their_own_kappa_and_a_third_reader_settles_only_the_stage():
    """Of 8 cells with two stages, 6 are alike; by chance, half would be."""
    first = [(RING, RING, 0)] * 3 + [(SCHIZONT, SCHIZONT, 0)] * 3 + [(RING, Label.INFECTED, 0)]
    votes = np.array([*first, (RING, SCHIZONT, SCHIZONT), (SCHIZONT, RING, RED)], np.uint8)
    readers = [Assignment(reader=name, cells=range(9), adjudicates=name == "C") for name in "ABC"]
    origin = Origin(slide="s", patient="", image="s", x=0, y=0)
    outcome = Votes(PanelPlan(id="0" * 32, cells=[origin] * 9, assignments=readers), votes)
    assert outcome.agreement()[2:] == ["Kappa on the stage, all readers: 0.50", "    A and B: 0.50 (6 of 8 alike)"]
    assert np.flatnonzero(outcome.disputed).tolist() == [7, 8] and not outcome.queued.any()
    assert outcome.labels[6:].tolist() == [Label.INFECTED, SCHIZONT, Label.INFECTED]


@pytest.fixture
def stored(tmp_path):
    return Panel(Path(shutil.copytree(STORED / "panel", tmp_path / "stored")))


def test_a_panel_of_version_1_opens(stored):
    assert stored.outcome().summary().startswith("3 cells: 2 agreed, 0 adjudicated, 1 waiting")
    assert Packet(stored.cells_file(0)).picture(2).shape == (160, 160, 3)


def test_a_remote_reader_resumes_and_a_later_file_replaces_answers(stored, tmp_path):
    number = stored.adjudicate("C")
    for name, label in ("early", RING), ("late", RED):
        (mail := tmp_path / "mail").mkdir()
        packet = Packet(Path(shutil.copy(stored.cells_file(number), mail)))
        assert packet.label(0) is (RING if name == "late" else None)
        packet.decide([0], label)
        packet.save_answers(tmp_path / f"{name}.answers")
        shutil.rmtree(mail)
    for name in "late", "early":
        stored.collect(tmp_path / f"{name}.answers")
        assert stored.outcome().adjudicated.max() == RED


def test_wrong_files_and_folders_are_refused_and_change_nothing(drawn, stored, tmp_path):
    panel, *_ = drawn
    (tmp_path / "text.answers").write_text("not answers" * 50)
    for file, cause in [
        (stored.cells_file(0).with_suffix(".answers"), "another panel"),
        (panel.cells_file(0), "these are the cells"),
        (tmp_path / "text.answers", "damaged"),
        (tmp_path / "none.answers", "no such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            panel.collect(file)
    assert not panel.outcome().votes.any()
    with pytest.raises(InputError, match="agree on no cell"):
        export_dataset(panel, tmp_path / "set")
    with pytest.raises(InputError, match="other files"):
        export_dataset(stored, tmp_path)
    with pytest.raises(InputError, match="empty folder"):
        create_panel(panel.folder, [], Design(), patient_of=patient_of)


def test_a_cancelled_draw_leaves_nothing(analysed_slide, tmp_path):
    def cancel(done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        create_panel(tmp_path / "new" / "panel", [analysed_slide()[0]], Design(), cancel, patient_of=patient_of)
    assert not list((tmp_path / "new").iterdir())


def test_a_file_that_would_unpack_to_more_than_it_holds_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.cells", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("cover.json", b" " * 1_000_000)
    with pytest.raises(InputError, match="not a panel's file"):
        Packet(tmp_path / "bomb.cells")


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(-260, 200), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_file_of_cells_gives_a_message_or_its_own_pictures(stored, tmp_path, damage):
    data = bytearray(stored.cells_file(0).read_bytes())
    for place, value in damage:
        data[place] = value
    (tmp_path / "damaged.cells").write_bytes(data)
    with suppress(InputError):
        assert np.array_equal(Packet(tmp_path / "damaged.cells").picture(0), Packet(stored.cells_file(0)).picture(0))

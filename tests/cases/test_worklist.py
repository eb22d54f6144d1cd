import json
import os
import re
import shutil

import pytest
from PIL import Image

from napari_malaria.cases import flags
from napari_malaria.cases.comparison import TwoReadings
from napari_malaria.cases.details import Details
from napari_malaria.cases.findings import stored_work
from napari_malaria.cases.report.signing import ReportDraft, countersign
from napari_malaria.cases.species_help import measured, relative_sizes
from napari_malaria.cases.worklist.history import change_since_the_first, course_of, results_of
from napari_malaria.cases.worklist.index import Worklist, has_cases
from napari_malaria.cases.worklist.intake import Arrivals, enter
from napari_malaria.cases.worklist.row import search
from napari_malaria.cells import Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.files import data_folder
from napari_malaria.review.decisions import Review

pytestmark = pytest.mark.usefixtures("work_beside_the_slides", "html_only")


def draft(slide, reader="Ann"):
    return ReportDraft.of(*stored_work(slide, reader))


def states():
    return {row.slide: str(row.state) for row in Worklist().refresh()}


def test_each_state_is_listed_and_found_and_the_index_can_be_lost(read_case, analysed_slide, tmp_path, run):
    assert not has_cases()
    Image.new("RGB", (64, 48), "pink").save(tmp_path / "new.png")
    enter([tmp_path / "new.png"])
    analysed_slide("analysed.png")
    draft(signed := read_case("signed.png", 1, identifier="S-1", patient="P7", name="Zoë Ngũgĩ")).sign()
    Details(signed).change(specimen={"identifier": "S-2"})
    assert states()["signed.png"] == "to review"
    draft(signed).sign("Wrong number")
    flags.flag(Details(read_case("hard.png", 2), "Ann"), "Band forms?")
    expected = {"new.png": "waiting", "analysed.png": "to review", "signed.png": "signed"}
    assert states() == expected | {"hard.png": "second reading wanted"} and has_cases()
    rows = Worklist().rows
    for words in "ngugi ZOE", "s-1", "falciparum p7":
        assert [row.slide for row in search(rows, words)] == ["signed.png"]
    for damage in lambda file: file.write_text("[1"), os.unlink:
        damage(data_folder() / "worklist.json")
        assert Worklist().refresh() == rows
    (listed,) = map(json.loads, run("cases --state second-reading --json").splitlines())
    assert listed["note"] == "Ann: Band forms?"
    assert re.search(r"P7 +S-2 +signed +\d+\.\d% +P. falciparum", run("cases --search P7"))


def test_an_index_that_has_settled_reads_only_what_changed(read_case, monkeypatch):
    monkeypatch.setattr("napari_malaria.cases.worklist.index.SETTLED_NS", -1)
    one, _ = read_case("a.png"), read_case("b.png", 1)
    worklist = Worklist()
    before = {row.slide: row for row in worklist.refresh()}
    Details(one).change(specimen={"patient": "P7"})
    after = {row.slide: row for row in worklist.refresh()}
    assert after["a.png"].patient == "P7" and after["b.png"] is before["b.png"]


def test_a_second_computer_sees_the_cases_and_the_history_in_a_shared_folder(read_case, tmp_path):
    draft(read_case("day1.png", identifier="DAY1", patient="P7", collected="2026-03-01")).sign()
    today = read_case("day2.png", 1, identifier="DAY2", patient="P7", collected="2026-03-02")
    shutil.rmtree(data_folder())
    assert not Worklist().refresh() and enter([tmp_path]) == ([], [])
    assert states() == {"day1.png": "signed", "day2.png": "to review"} and "DAY1" in draft(today).report().html


def test_a_folder_of_specimens_is_entered_one_by_one(tmp_path):
    for shade, name in enumerate(["day/a/1.png", "day/a/2.png", "day/b/thin/1.png", "day/b/thick/1.png"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48), (shade, 0, 0)).save(tmp_path / name)
    (tmp_path / "day/cut.svs").write_bytes(b"II")
    entered, (failure,) = enter([tmp_path / "day"])
    assert sorted(path.name for path in entered) == ["a", "thick", "thin"] and "cut.svs" in failure


def test_a_photograph_has_come_only_once_it_is_written(tmp_path):
    arrivals = Arrivals(tmp_path)
    seen = []
    for content in b"", b"", b"half", b"the whole", None, None:
        if content is not None:
            (tmp_path / "1.jpg").write_bytes(content)
        seen.append(arrivals.have_come())
    assert seen == [False, False, False, False, True, False]


def test_a_patients_curve_and_fall_are_of_the_present_illness(read_case):
    days = {"2025-06-01": 0.05, "2026-03-01": 0.3, "2026-03-02": 0.1, "2026-03-03": 0.03}
    for seed, (day, share) in enumerate(days.items()):
        report = draft(read_case(f"{seed}.png", seed, share, identifier=day, patient="P7", collected=day)).sign()
    course = course_of(results_of("p7", Worklist().refresh()))
    fall = 1 - course[-1].percent[0] / course[0].percent[0]
    assert [record.when for record in course] == [*days][1:]
    assert change_since_the_first(course) == f"Fall of {fall:.0%} since the first count (2026-03-01, 2 days before)."
    assert change_since_the_first(course) in report.html and "data:image/png" in report.html


@pytest.mark.parametrize(
    ("entries", "question"),
    [
        ({"specimen": {"collected": "2999-01-01"}}, "lies in the future"),
        ({"specimen": {"identifier": "s0"}}, "also entered for patient P0"),
        ({"specimen": {"patient": "P0", "name": "Someone Else"}}, "has the name"),
        ({"remarks": {"species": []}}, "no species"),
        ({"remarks": {"thick_film": {"parasites": 8, "white_cells": 500}}}, "tenfold"),
    ],
)
def test_signing_asks_about_what_is_likely_a_slip(read_case, entries, question):
    read_case("other.png", 1, identifier="S0", patient="P0", name="One Name")
    slide = read_case(identifier="S1", patient="P1")
    assert not draft(slide).questions()
    Details(slide, "Ann").change(**entries)
    with pytest.raises(InputError, match=question):
        draft(slide).sign()
    assert draft(slide).sign(anyway=True).record.signed


def test_photographs_that_are_added_after_signing_are_asked_about(analysed_slide, tmp_path, run):
    (tmp_path / "camera").mkdir()
    shutil.copy(analysed_slide()[0].path, tmp_path / "camera")
    sign = "report camera --out out --reader Ann --specimen S1 --species vivax --thick-film 120 200 --sign"
    run(sign)
    shutil.copy(analysed_slide("next.png", 1)[0].path, tmp_path / "camera")
    assert "photographs have changed" in run(sign, "--patient", "P2", status=2)


def test_a_second_reader_is_blind_then_compares_and_countersigns(read_case, run):
    slide = read_case(identifier="S1")
    first = draft(slide).sign()
    merged, details = stored_work(slide, "Ann")
    rings = is_infected(merged.cells.label).nonzero()[0]
    flags.flag(details, "A platelet?", merged, rings[:1])

    second, theirs = Review(slide, "Ben", merged.analysis), Details(slide, "Ben")
    assert flags.flags_in_words(flags.flags_on(theirs)).endswith("with 1 cell flagged: A platelet?")
    assert [cell.row for cell in flags.flagged_cells(second.merged, flags.flags_on(theirs))] == [rings[0]]
    with pytest.raises(InputError, match="stays hidden"):
        TwoReadings.of(second.merged, theirs)
    second.decide_at(merged.cells.image, merged.cells.x, merged.cells.y, [*map(Label, merged.cells.label)])
    second.decide(rings[:1], Label.RED_CELL)
    readings = TwoReadings.of(second.merged, theirs)
    (cell,) = readings.differences
    assert (cell.x, cell.labels[1]) == (pytest.approx(merged.cells.x[rings[0]], abs=0.01), Label.RED_CELL)
    assert f"{len(rings) - 1} of Ann's {len(rings)} parasites confirmed, and 0 more" in run(
        "cases compare film.png --reader Ben"
    )

    assert states() == {"film.png": "second reading wanted"}
    page = countersign(readings)
    assert "Countersigned by <bdi>Ben" in page.html and page.record.headline == first.record.headline
    assert states() == {"film.png": "signed"} and draft(slide).record == page.record
    assert "countersigned by Ben" in run("cases compare film.png --reader Ben --countersign", status=2)


def test_a_report_of_none_is_amended_and_not_countersigned_by_one_who_saw_parasites(read_case):
    slide = read_case(parasitaemia=0, identifier="S1")
    draft(slide).sign()
    flags.flag(Details(slide, "Ann"), "")
    read_case(parasitaemia=0, reader="Ben")
    Review(slide, "Ben", stored_work(slide, "Ben")[0].analysis).decide([0], Label.SCHIZONT)
    with pytest.raises(InputError, match="has confirmed parasites"):
        countersign(TwoReadings.of(*stored_work(slide, "Ben")))
    Details(slide, "Ben").change(remarks={"species": ["falciparum"]})
    amended = draft(slide, "Ben").sign("Second reading")
    assert ("Species", "Not determined", "P. falciparum") in amended.record.was_and_is
    assert re.search(r"Was.*No parasite found.*action\">1 confirmed: a warning sign", amended.html, re.DOTALL)
    assert states() == {"film.png": "signed"}


def test_confirmed_cells_are_measured_against_their_neighbours(read_case):
    merged, _ = stored_work(read_case())
    rows, before = relative_sizes(merged)
    merged.found.radii[rows] *= 0.8
    assert len(rows) > 3 and relative_sizes(merged)[1] == pytest.approx(0.8 * before, rel=0.01)
    assert "times as wide as their neighbours" in measured(merged)[1].text

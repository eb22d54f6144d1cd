import pytest
from PIL import Image

from napari_malaria.cases.details import Details
from napari_malaria.cases.films import films_of, join, separate
from napari_malaria.cases.findings import Findings, stored_work
from napari_malaria.cases.report.signing import ReportDraft
from napari_malaria.errors import InputError
from napari_malaria.slides import open_slide

pytestmark = pytest.mark.usefixtures("work_beside_the_slides", "html_only")


def test_a_case_has_one_set_of_entries_and_one_report_whichever_film_is_open(read_case):
    first, second = read_case("a.png", identifier="S1"), read_case("b.png", 1, patient="P7")
    join(first, second)
    Details(second).change(specimen={"red_cells": 4})
    specimen = Details(first).specimen
    assert (specimen.identifier, specimen.patient, specimen.red_cells) == ("S1", "P7", 4)
    signed = ReportDraft.of(*stored_work(second)).sign()
    assert signed.record.slide == "a.png, b.png" and ReportDraft.of(*stored_work(first)).record == signed.record
    separate(second)
    assert [films_of(film).slides for film in (first, second)] == [[first], [second]]
    assert Details(second).specimen.identifier == ""


def test_a_parasite_on_any_film_is_never_reported_as_none(read_case):
    clean, infected = read_case("a.png", parasitaemia=0), read_case("b.png", 1)
    join(clean, infected)
    assert Findings.of(*stored_work(clean)).parasite_seen


def test_signing_asks_about_a_film_that_nobody_has_read(read_case, tmp_path):
    Image.new("RGB", (64, 48), "pink").save(tmp_path / "thick.png")
    join(first := read_case(parasitaemia=0, identifier="S1"), open_slide(tmp_path / "thick.png"))
    with pytest.raises(InputError, match=r"thick\.png has no count"):
        ReportDraft.of(*stored_work(first)).sign()


def test_another_patients_film_is_not_joined(read_case):
    with pytest.raises(InputError, match="entered as P8, not P7"):
        join(read_case("a.png", patient="P7"), read_case("b.png", 1, patient="P8"))


def test_a_renamed_film_is_found_again_and_another_under_its_name_is_not_taken_for_it(read_case, tmp_path):
    first, second = read_case("a.png"), read_case("b.png", 1)
    join(first, second)
    renamed = second.path.rename(tmp_path / "c.png")
    assert films_of(first).missing == ["b.png"]
    films_of(open_slide(renamed))
    assert [film.name for film in films_of(first).slides] == ["a.png", "c.png"]
    read_case("c.png", 2)
    assert films_of(first) == ([first], ["c.png"])

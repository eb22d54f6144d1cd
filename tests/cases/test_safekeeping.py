"""Entries and signed reports outlast a read-only folder, a power cut, a second window and a careless file name."""

import shutil
import sys
from pathlib import Path

import pytest

from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.details import Details
from napari_malaria.cases.findings import stored_work
from napari_malaria.cases.report import pdf
from napari_malaria.cases.report.signing import ReportDraft, signed_report
from napari_malaria.cases.worklist.index import Worklist
from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.files import config_folder, data_folder
from napari_malaria.review.decisions import Review
from napari_malaria.slides import open_slide
from napari_malaria.slides.work_folder import work_folder

pytestmark = pytest.mark.usefixtures("work_beside_the_slides")


def draft(slide):
    return ReportDraft.of(*stored_work(open_slide(slide.path), "Ann"))


@pytest.mark.skipif(sys.platform == "win32", reason="a folder's mode bars no writing there")
@pytest.mark.usefixtures("html_only")
@pytest.mark.parametrize("colleague_signs_too", [False, True])
def test_an_amendment_signed_in_a_read_only_folder_comes_back(read_case, colleague_signs_too):
    slide = read_case(identifier="S1", patient="wrong")
    draft(slide).sign()
    if colleague_signs_too:
        Details(slide, "Ann").change(remarks={"comment": "Elsewhere"})
        draft(slide).sign()
        aside = shutil.move(work_folder(slide) / "reports/2", slide.path.parent / "aside")
        shutil.rmtree(data_folder() / "patients")  # on the colleague's computer
    (beside := work_folder(slide)).chmod(0o555)
    Details(slide).change(specimen={"patient": "right"})
    Review(slide, "Ann").add(5, 5, Label.ARTEFACT)
    draft(slide).sign("Wrong patient")
    assert [row.patient for row in Worklist().refresh()] == ["right"]
    beside.chmod(0o755)
    if colleague_signs_too:
        shutil.move(aside, beside / "reports/2")
    again = open_slide(slide.path)
    assert work_folder(again) == beside and Details(again).specimen.patient == "right"
    patients = [record.specimen.patient for record in signed_records(again)]
    assert sorted(patients, reverse=True) == ["wrong"] * (1 + colleague_signs_too) + ["right"]
    assert Label.ARTEFACT in [mark.label for mark in Review(again, "Ann").store.marks.values()]
    assert colleague_signs_too or draft(slide).record.signed


@pytest.mark.usefixtures("html_only")
@pytest.mark.parametrize("name", ["record.json", "report.html", "specimen.json", "laboratory.json", "listing"])
def test_a_file_that_a_power_cut_left_empty_blocks_no_report(read_case, run, name):
    slide = read_case(identifier="S1", patient="P7")
    Details(slide).change(laboratory={"name": "Lab"})
    draft(slide).sign()
    files = [*work_folder(slide).rglob(name), *config_folder().glob(name)] or data_folder().glob("patients/*/*.json")
    (file,) = files
    file.write_bytes(b"")
    said = run("report film.png --out out --specimen S1 --patient P7 --laboratory Lab --sign")
    assert ("Amendment 1" if file.parent.name == "1" else "Signed report") in said
    assert ("damaged" in said) == (name in ("specimen.json", "laboratory.json"))
    assert signed_report(slide).record.specimen.patient == "P7"
    assert [row.state for row in Worklist().refresh()] == ["signed"]


def test_two_windows_add_up_their_tallies_and_species(read_case):
    slide = read_case(species=())
    for details, species in [(Details(slide, "Ann"), name) for name in ("vivax", "ovale")]:
        more = lambda film: dict(film) | {"parasites": film.parasites + 1}  # noqa: E731
        details.change(remarks={"thick_film": more, "species": lambda named, species=species: (*named, species)})
    assert (details.remarks.thick_film.parasites, details.remarks.species) == (2, ("vivax", "ovale"))


def test_one_patients_page_never_replaces_anothers(read_case, tmp_path):
    one, other = (read_case(f"{seed}.png", seed, identifier="1/26" if seed else "1 26") for seed in (0, 1))
    first, second = draft(one).report(), draft(other).report()
    saved = first.save(tmp_path / "out")
    assert not {*saved} & {*second.save(tmp_path / "out")}
    with pytest.raises(InputError, match="not this case's"):
        second.save(saved[0])
    assert [path.read_bytes() for path in saved] == list(first.pages.values())
    Details(one).change(specimen={"patient": "P7"})
    assert draft(one).report().save(tmp_path / "out") == saved and "P7" in saved[-1].read_text(encoding="utf-8")


def test_the_first_releases_work_opens_as_cases_whole(tmp_path, run, monkeypatch):
    """As that release wrote it: a folder with an amended report, an unsigned photograph, and a slide since removed."""
    monkeypatch.setattr(pdf, "CAN_PRINT", False)
    stored = Path(__file__).parent / "stored/first-release"
    shutil.copytree(stored / "slides", tmp_path / "slides")
    shutil.copytree(stored / "data/napari-malaria", data_folder())
    run("cases add slides")
    assert [(row.specimen, row.patient, row.state, row.figure) for row in Worklist().refresh()] == [
        ("M-2", "P-17", "to review", "Review begun"),
        ("M-1", "P-17", "signed", signed_records(open_slide("slides/monday"))[-1].headline[0]),
        ("M-0", "P-17", "signed", Worklist().rows[2].figure),
    ]
    merged, details = stored_work(slide := open_slide("slides/monday"))
    assert (merged.reviewed.sum(), details.specimen.red_cells, details.remarks.species) == (7, 3.9, ("vivax",))
    assert ReportDraft.of(merged, details).report().pages == signed_report(slide, 2).pages
    assert (
        signed_report(slide, 1).pages[".html"] == (stored / "slides/monday.malaria/reports/1/report.html").read_bytes()
    )
    page = ReportDraft.of(*stored_work(open_slide("slides/tuesday.jpg"))).report().html
    assert "M-0" in page and page.count("M-1") == 1

    Review(slide, "Reader A").add(5, 5, Label.ARTEFACT)
    (tmp_path / "slides/monday/2.jpg").unlink()
    shutil.copy("slides/tuesday.jpg", "slides/monday/3.jpg")
    assert "is this the specimen of" in run("report slides/monday --out out", status=2)
    run("cases new slides/monday")
    assert Details(open_slide("slides/monday")).specimen.patient == ""
    assert [row.specimen for row in Worklist().refresh() if row.state == "signed"] == ["M-1", "M-0"]

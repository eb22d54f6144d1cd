import base64
import io
import re
import shutil
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from pypdf import PdfReader

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cases import wording
from napari_malaria.cases.archive import keep, signed_records
from napari_malaria.cases.details import Details
from napari_malaria.cases.entries import Laboratory, LoneCount, Remarks, Specimen
from napari_malaria.cases.findings import Findings, stored_work
from napari_malaria.cases.report import pdf
from napari_malaria.cases.report.signing import ReportDraft, signed_report
from napari_malaria.cases.severity import Species
from napari_malaria.cells import Cells, Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.review.decisions import Review
from napari_malaria.slides import open_slide, slide_from_array
from napari_malaria.slides.work_folder import work_folder

STORED = Path(__file__).parent / "stored"


def reviewed(slide, analysis, truth, reader="Reader A", **specimen):
    """Every cell is given its true label."""
    review, species = Review(slide, reader, analysis), ["to-be-confirmed"] * int(is_infected(truth).any())
    for label in Label:
        review.decide(np.flatnonzero(truth == label), label)
    Details(slide, reader).change(specimen={"identifier": "S1"} | specimen, remarks={"species": species})
    return review


def case_of(slide):
    return ReportDraft.of(*stored_work(slide))


def pdf_text(report):
    (page,) = PdfReader(io.BytesIO(report.pages[".pdf"])).pages
    return " ".join(page.extract_text().split())


class Parsed(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(report.html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each.split(",")[1])))) for each in self.addresses]


def test_both_formats_say_what_a_laboratory_files(analysed_slide):
    slide, analysis, truth = analysed_slide()
    reviewed(slide, analysis, truth, patient="P7", red_cells=4)
    Details(slide, "Reader A").change(remarks={"species": ["vivax", "falciparum"], "comment": "Phoned the ward."})
    report = case_of(slide).report()
    asexual, red = int((is_infected(truth) & (truth != Label.GAMETOCYTE)).sum()), len(truth)
    page = Parsed(report)
    for text in pdf_text(report), " ".join(page.text.split()):
        for words in (
            *("DRAFT", "P7", "S1", "Reader A", "Phoned the ward.", "model test-1", "not a certified medical device"),
            "Mixed infection: P. falciparum and P. vivax",
            f"{100 * asexual / red:.1f}%",
            f"{asexual} confirmed of {red} red cells",
            f"{asexual + 2} infected of {red} red cells",
            "from the measured 4,000,000 red cells",
            "Meets the threshold for severe malaria (over 2%; the strictest guideline)",
            "too few (5,000 needed)",
        ):
            assert words in text
    assert all(address.startswith("data:image/jpeg") for address in page.addresses)
    assert len(page.addresses) == 1 + np.bincount(truth[is_infected(truth)]).clip(max=6).sum()


def test_finding_nothing_is_never_negative(analysed_slide):
    slide, analysis, truth = analysed_slide(parasitaemia=0)
    Details(slide).change(specimen={"identifier": "S1"})
    unreviewed = ReportDraft.of(*stored_work(slide, "Reader A"))
    assert unreviewed.record.headline[0] == "Not yet reviewed"
    with pytest.raises(InputError, match="Review is unfinished"):
        unreviewed.sign()
    reviewed(slide, analysis, truth)
    text = pdf_text(case_of(slide).sign())
    bound = 100 * (1 - 0.025 ** (1 / len(truth)))
    assert f"No parasite found {len(truth)} red cells examined; 95% upper bound {bound:.1f}%" in text
    assert "does not rule out malaria" in text and "2 suspects before review; none confirmed" in text
    assert not re.search("negative|severe|enough|ring", text, re.IGNORECASE)


def test_an_unfinished_review_is_issued_only_as_preliminary(analysed_slide):
    slide, analysis, truth = analysed_slide()
    Details(slide).change(specimen={"identifier": "S1"})
    Review(slide, "Reader A", analysis).accept(np.flatnonzero(truth == Label.RING)[:1])
    with pytest.raises(InputError, match="unfinished"):
        case_of(slide).sign()
    first = case_of(slide).sign(preliminary=True)
    assert re.search("Preliminary malaria report.*PRELIMINARY.*At least", pdf_text(first)) and "Below" not in first.html
    review = reviewed(slide, analysis, truth)
    final = case_of(slide).sign()
    assert "SIGNED" in pdf_text(final) and (first.file_stem, final.file_stem) == ("S1-preliminary-1", "S1-report")
    review.delete(range(1, len(truth)))
    with pytest.raises(InputError, match="unfinished"):
        case_of(slide).sign("One cell can't amend a finished report")


def test_a_parasite_seen_anywhere_is_never_reported_as_none(analysed_slide):
    slide, analysis, _ = analysed_slide(parasitaemia=0, false_alarms=0, region=Region.box(0, 0, 300, 480))
    review, details = Review(slide, "Reader A", analysis), Details(slide, "Reader A")

    def title():
        return wording.headline(Findings.of(review.merged, details)).title

    review.decide(range(len(analysis.cells)), Label.RED_CELL)
    assert title() == "No parasite found"
    review.decide([0], Label.UNSURE)
    assert title() == "No parasite confirmed"
    review.decide([0], Label.GAMETOCYTE)
    assert title() == "Gametocytes only"
    details.change(remarks={"thick_film": {"parasites": 3, "white_cells": 500}})
    assert title() == "48 per µL (thick film)"
    details.change(remarks={"thick_film": {"parasites": 3, "white_cells": 20}})
    assert title() == "Parasites on the thick film only"
    review.merged.cells.counted[1] = False
    review.decide([1], Label.RING)
    assert title() == "Parasites outside the counted area"


def test_a_partial_run_and_left_out_areas_are_stated_and_mapped(analysed_slide):
    slide, analysis, _ = analysed_slide(finished=False)
    box = Box(320, 0, 640, 480)
    cells = replace(analysis.cells, counted=~box.contains(analysis.cells.x, analysis.cells.y))
    (work_folder(slide) / "analysis-default.npz").unlink()
    save_analysis(slide, replace(analysis, cells=cells, left_out=(LeftOut(box, "blurred"),), warnings=("Blurred.",)))
    report = case_of(slide).report()
    text = pdf_text(report)
    assert "Partial run" in text and "Blurred." in text and f"left out: {(~cells.counted).sum()} cells" in text
    colour = np.ptp(Parsed(report).pictures()[0], axis=2)
    assert colour[:, :300].mean() > 15 and colour[:, -250:].mean() < 2


def test_a_change_after_signing_makes_an_amendment_and_keeps_the_first(analysed_slide, tmp_path):
    slide, analysis, truth = analysed_slide()
    review = reviewed(slide, analysis, truth)
    first = case_of(slide).sign()
    assert "SIGNED" in pdf_text(first) and "DRAFT" not in pdf_text(first)
    review.accept(np.flatnonzero(analysis.cells.label == Label.RED_CELL)[:3])  # changes nothing on the page
    assert case_of(slide).report().pages == case_of(slide).sign().pages == first.pages

    review.decide(np.flatnonzero(truth == Label.RING)[:1], Label.RED_CELL)
    stale = case_of(slide)
    assert (stale.record.status, stale.record.changes) == ("Draft of an amendment", ("count",))
    second = case_of(slide).sign("A platelet, not a ring")
    assert re.search("AMENDED.*Changed: count. Reason: A platelet, not a ring", pdf_text(second))
    with pytest.raises(InputError, match="signed meanwhile"):
        stale.sign()
    assert [signed_report(slide, number).pages for number in (1, 2)] == [first.pages, second.pages]
    assert len({*first.save(tmp_path / "out"), *second.save(tmp_path / "out")}) == 4
    with pytest.raises(InputError, match="stays as it is"):
        second.save(work_folder(slide) / "reports" / "1" / "report.pdf")


def test_confirming_another_cell_instead_is_a_change_too(analysed_slide):
    slide, analysis, truth = analysed_slide()
    review = reviewed(slide, analysis, truth)
    case_of(slide).sign()
    review.decide(np.flatnonzero(truth == Label.RING)[:1], Label.RED_CELL)
    review.decide(np.flatnonzero(truth != analysis.cells.label)[:1], Label.RING)
    assert case_of(slide).record.changes == ("which cells are confirmed",)


def test_the_same_patients_earlier_signed_figures_are_shown(analysed_slide):
    def specimen(day, patient, sign=True):
        slide, analysis, truth = analysed_slide(f"day{day}.png", seed=day)
        reviewed(slide, analysis, truth, identifier=f"DAY{day}", patient=patient, collected=f"2026-03-0{day}")
        return slide, case_of(slide).sign() if sign else None

    mislabelled, first = specimen(1, "p 7")
    specimen(2, "P8")
    specimen(3, "P 7", sign=False)
    specimen(5, "P 7")
    slide, _ = specimen(4, "P  7", sign=False)
    text = pdf_text(case_of(slide).report())
    assert set(re.findall(r"DAY\d", text)) == {"DAY1", "DAY4"}
    assert f"DAY1 {first.record.headline[0]}" in text

    Details(mislabelled).change(specimen={"patient": "P9"})
    case_of(mislabelled).sign("Wrong patient")
    assert "DAY1" not in pdf_text(case_of(slide).report())


def test_typed_text_stays_text_in_any_script(analysed_slide, tmp_path):
    attack = '<script>x</script><img src="file:secret.png">{{7*7}}'
    slide, analysis, truth = analysed_slide()
    reviewed(slide, analysis, truth, "Иванов Παπάς", identifier="../../" + attack, patient="</title>" + attack)
    Details(slide, "Иванов Παπάς").change(remarks={"comment": attack}, laboratory={"name": attack})
    report = case_of(slide).sign()
    page = Parsed(report)
    assert "script" not in page.tags and all(address.startswith("data:") for address in page.addresses)
    assert page.text.count(attack) == 5
    assert "Иванов Παπάς" in pdf_text(report)
    assert {path.parent for path in report.save(tmp_path / "out")} == {tmp_path / "out"}


def test_a_character_that_no_font_has_is_spelled_out_and_never_a_box(analysed_slide):
    slide, analysis, truth = analysed_slide()
    reviewed(slide, analysis, truth, patient="Ж\U0010fffd7")  # for private use, so in no font
    report = case_of(slide).report()
    assert re.search(r"Ж\[U\+10FFFD\] ?7.*no font for the characters", pdf_text(report))
    assert "Ж\U0010fffd7" in report.html


def test_a_system_that_cannot_make_pdfs_signs_and_saves_html(analysed_slide, tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "CAN_PRINT", False)
    monkeypatch.setitem(sys.modules, "plutoprint", None)
    slide, analysis, truth = analysed_slide()
    reviewed(slide, analysis, truth)
    case_of(slide).sign()
    assert [path.name for path in signed_report(slide, 1).save(tmp_path)] == ["S1-report.html"]
    with pytest.raises(InputError, match="Save it as HTML"):
        signed_report(slide, 1).save(tmp_path / "report.pdf")


def test_the_fullest_report_is_one_page(analysed_slide):
    slide, analysis, truth = analysed_slide("W" * 120 + ".png", parasitaemia=0.4, warnings=("A warning. " * 20,) * 30)
    review = reviewed(slide, analysis, truth, identifier="W" * 80, patient="W" * 80)
    review.decide([0], Label.INFECTED)
    details = Details(slide, "Reader A")
    details.change(remarks={"species": list(Species), "thick_film": {"parasites": 5, "white_cells": 9}})
    record = case_of(slide).sign().record
    for other in (slide_from_array(np.full((8, 8, 3), shade, np.uint8)) for shade in range(9)):
        keep(other, record.changed(fingerprint=other.fingerprint), {})
    details.change(remarks={"comment": "W" * 400 + "\nword" * 80}, laboratory={"name": "W" * 80})
    text = pdf_text(case_of(slide).sign("W" * 200))
    assert text.count("word") == 80 and "the last 6 of 9" in text and "Signed off by" in text


def test_a_scanners_label_is_never_included(tmp_path):
    scan, label = np.full((512, 512, 3), (220, 180, 200), np.uint8), np.full((200, 200, 3), (0, 255, 0), np.uint8)
    with tifffile.TiffWriter(tmp_path / "scan.svs") as file:
        about = {"metadata": None, "photometric": "rgb"}
        file.write(scan, tile=(256, 256), description="Aperio Image Library\n512x512|MPP = 0.2", **about)
        file.write(scan[::4, ::4], description="Aperio Image Library\n512x512 -> 128x128", **about)
        for kind, name in (1, "label"), (9, "macro"):
            file.write(label, subfiletype=kind, description=f"Aperio Image Library\n{name} 200x200", **about)
    slide = open_slide(tmp_path / "scan.svs")
    save_analysis(slide, Analysis(Cells.at([100, 300], 100, 20), ("scan.svs",)))
    report = case_of(slide).report()
    in_pdf = [
        np.asarray(each.image.convert("RGB")) for each in PdfReader(io.BytesIO(report.pages[".pdf"])).pages[0].images
    ]
    assert in_pdf and all(picture[..., 0].min() > 150 for picture in in_pdf + Parsed(report).pictures())


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"collected": "03/04/2026"}, "year first"),
        ({"red_cells": 4_500_000}, "millions"),
        ({"patient": "x" * 99}, "80"),
    ],
)
def test_a_wrong_entry_is_named_and_nothing_is_saved(analysed_slide, typed, cause):
    slide, *_ = analysed_slide()
    with pytest.raises(InputError, match=cause):
        Details(slide).change(specimen={"identifier": "S1"} | typed, laboratory={"name": "Lab"})
    assert (Details(slide).specimen, Details(slide).laboratory) == (Specimen(), Laboratory())


def test_two_windows_and_two_readers_keep_each_others_details(analysed_slide):
    slide, *_ = analysed_slide()
    one, other = Details(slide, "A"), Details(slide, "B")
    one.change(specimen={"patient": "P7"}, remarks={"species": ["vivax"]})
    other.change(specimen={"collected": "2026/03/04 09:05"})
    assert Details(slide, "A").specimen == Specimen(patient="P7", collected="2026-03-04 09:05")
    assert (Details(slide, "A").remarks.species, other.remarks.species) == ((Species.VIVAX,), ())


def test_files_of_version_1_open(analysed_slide):
    assert Specimen.load(STORED / "specimen.json").red_cells == 4.2
    assert Laboratory.load(STORED / "laboratory.json").guideline == "from-5"
    assert LoneCount.load(STORED / "thick-film.json").thick_film.parasites == 120
    remarks = Remarks.load(STORED / "remarks.json")
    assert (remarks.species, remarks.thick_film.parasites) == ((Species.VIVAX,), 120)
    slide, *_ = analysed_slide()
    (folder := work_folder(slide, create=True) / "reports" / "1").mkdir(parents=True)
    shutil.copy(STORED / "record.json", folder)
    (record,) = signed_records(slide)
    assert (record.signed, record.headline[0], record.short_density) == (True, "At least 1.4%", "71,000")
    assert (record.reader, record.specimen.patient, record.species, record.counts["ring"]) == (
        "Reader A",
        "P1",
        ("vivax",),
        27,
    )


def test_a_newer_file_is_refused_untouched(analysed_slide):
    slide, *_ = analysed_slide()
    details = Details(slide)
    (file := work_folder(slide) / "specimen.json").write_text(text := '{"version": 99, "patient": []}')
    with pytest.raises(InputError, match=r"specimen.json.*newer"):
        details.change(specimen={"patient": "P7"})
    assert file.read_text() == text

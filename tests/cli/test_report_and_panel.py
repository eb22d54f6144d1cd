import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_malaria.cells import Label, is_infected
from napari_malaria.review.decisions import Review
from napari_malaria.review.panels.packet import Packet


def test_count_tells_the_machine_from_the_reader(run, analysed_slide):
    slide, analysis, truth = analysed_slide()
    suspects, rings = is_infected(analysis.cells.label).sum(), np.flatnonzero(truth == Label.RING)
    assert "Not yet reviewed" in run("count film.png")
    Review(slide, "=Ann", analysis).accept(rings)
    summary = json.loads(run("count film.png --json --red-cells 4 --out counts.csv"))
    assert (summary["confirmed_infected_cells"], summary["unreviewed_suspects"]) == (len(rings), suspects - len(rings))
    assert summary["per_microlitre"] == pytest.approx(4e6 * len(rings) / len(truth))
    assert summary["machine_percent"] == analysis.tally.percent
    (row,) = csv.DictReader(Path("counts.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["reader"], row["red_cells"]) == ("'=Ann", str(len(truth)))
    assert json.loads(run("count film.png --json"))["red_cell_count_assumed"]

    Review(slide, "Ben", analysis).accept(rings[:1])
    assert "=Ann, Ben" in run("count film.png", status=2)
    assert "1 confirmed of" in run("count film.png --reader ben")
    assert "over-10" in run("count film.png --reader ben --guideline other", status=2)


def test_report_from_draft_to_amendment(run, analysed_slide):
    slide, analysis, truth = analysed_slide()
    Review(slide, "Ann", analysis).accept(np.flatnonzero(is_infected(truth)))
    assert "unfinished" in run("report film.png --out out --sign --specimen S1", status=2)
    assert run("report film.png --out out --sign --preliminary").startswith("Preliminary report, signed:")
    Review(slide, "Ann", analysis).decide(np.flatnonzero(~is_infected(truth)), Label.RED_CELL)
    assert run("report film.png --out out --species", "P. Vivax, falciparum").startswith("Draft:")
    assert "identifier" in run("report film.png --out out --sign --specimen", "", status=2)
    assert run("report film.png --out out --sign --specimen S1").startswith("Signed report:")
    assert "Mixed infection" in Path("out/S1-report.html").read_text(encoding="utf-8")
    assert run("report film.png --out out --red-cells 3.1").startswith("Draft of an amendment:")
    assert run("report film.png --out out --sign --reason FBC").startswith("Amendment 1, signed:")
    run("report film.png --out first.pdf --signed 2")
    assert Path("first.pdf").read_bytes() == Path("out/S1-report.pdf").read_bytes()
    assert "no signed report 4" in run("report film.png --out out --signed 4", status=2)


def test_a_thick_film_needs_no_analysis(run):
    Image.new("RGB", (300, 200), "pink").save("thick.png")
    assert "no analysis and no marks" in run("report thick.png --out page.html", status=2)
    assert "--reader" in run("report thick.png --out page.html --thick-film 120 200", status=2)
    run("report thick.png --out page.html --thick-film 120 200 --reader Ann --specimen S1 --sign --anyway")
    assert "4,800 per µL (3,800 to 6,000), assuming 8,000" in Path("page.html").read_text(encoding="utf-8")
    assert "4,800 per µL (thick film)" in run("count thick.png")


def test_a_panel_from_draw_to_dataset(run, analysed_slide):
    analysed_slide()
    assert "Drew 10 cells" in run("panel create study film.png --cells 10 --reader Ann --reader Ben")
    ann, ben = sorted(Path("study/readers").iterdir())
    Packet(ann).decide(range(10), Label.RING)
    remote = Packet(ben.rename("ben.cells"))
    remote.decide(range(10), Label.RING)
    remote.decide([0, 1], Label.ARTEFACT)
    run("panel answers ben.cells ben.answers")
    assert run("panel collect study ben.answers") == "Ben: 10 of 10 read\n"
    assert "8 agreed, 0 adjudicated, 2 waiting" in run("panel status study --disagreements table.csv")
    assert len(Path("table.csv").read_text().splitlines()) == 3
    assert "already" in run("panel adjudicate study --reader Ann", status=2)
    Packet(Path(run("panel adjudicate study --reader Cy").split(": ")[1].strip())).decide([0, 1], Label.RED_CELL)
    run("panel export study --out set")
    assert [len(list(Path("set", name).iterdir())) for name in ("ring", "red_cell")] == [8, 2]
    assert "not a panel's folder" in run("panel status set", status=2)

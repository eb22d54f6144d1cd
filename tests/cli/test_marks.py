import csv
import io
import sys

import pytest
from PIL import Image

from napari_malaria.learning.simulator import simulate


@pytest.fixture(autouse=True)
def film(tmp_path):
    Image.fromarray(simulate(512, 384).image).save(tmp_path / "film.png", compress_level=1)


def calls(path):
    rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    return [(float(row["x"]), float(row["y"]), row["label"]) for row in rows]


def test_two_readers_marks_give_a_consensus(run, tmp_path):
    (tmp_path / "a.csv").write_text("x,y,label\n100,100,ring\n300,100,ring\n100,300,Pf")
    (tmp_path / "b.csv").write_text("x,y,label\n104,102,schizont\n300,100,red_cell")
    said = run("marks import film.png a.csv --reader A --map Pf=gametocyte")
    assert said.endswith("Imported 3 new, 0 changed, 0 there already.\n")
    run("marks export film.png out.csv --consensus", status=2)
    run("marks export film.png out.csv --reader a")
    assert calls(tmp_path / "out.csv") == [(100, 100, "ring"), (300, 100, "ring"), (100, 300, "gametocyte")]
    run("marks import film.png b.csv --reader B")
    assert "1 in dispute, 1 read only once" in run("marks export film.png out.csv --consensus")
    assert calls(tmp_path / "out.csv") == [(102, 101, "infected")]
    assert "These readers have: A, B" in run("marks export film.png none.csv --reader C")
    assert "left as it is" in run("marks export film.png out.csv --reader C", status=2)
    assert calls(tmp_path / "out.csv") == [(102, 101, "infected")]


@pytest.mark.parametrize("suffix", ["dzi", "TIFF"])
def test_a_path_in_any_script_is_annotated_saved_and_reopened(run, tmp_path, monkeypatch, suffix):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")
    (slide := tmp_path / "frottis é" / f"血片 1.2.{suffix}").parent.mkdir()
    run("convert film.png", slide) if suffix == "dzi" else Image.open("film.png").save(slide)
    (tmp_path / "a.csv").write_text("x,y,label\n100,100,ring")
    run("marks import", slide, "a.csv", "--reader", "Zoë")
    run("marks export", slide, out := slide.with_name("血.csv"), "--reader", "Zoë")
    assert calls(out) == [(100, 100, "ring")]
    assert list(slide.with_name(f"{slide.name}.malaria").glob("marks/zoe-*.sqlite"))


def test_a_console_that_cannot_show_a_name_stops_nothing(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    run("marks export film.png 血.csv --reader A")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("import film.png absent.csv --reader A", "absent.csv: no such file"),
        ("import film.png a.csv --reader A --map Pf=rung", "no class 'rung'"),
        ("import film.png a.csv --reader A --image other.png", "no field is named other.png"),
        ("export film.png out.docx --reader A", "out.docx: marks are exported as"),
        ("export film.png film.png/out.csv --reader A", "can't be written"),
        ("export film.png out.csv", "either --reader"),
    ],
)
def test_bad_input_is_named(run, arguments, cause):
    assert cause in run(f"marks {arguments}", status=2)

import csv
import sys

import pytest
from PIL import Image

from napari_malaria.cli.main import main
from napari_malaria.learning.simulator import simulate


@pytest.fixture
def marks(tmp_path, monkeypatch, capsys):
    """Runs `marks` in a folder that holds film.png, and gives its exit status and what it said."""
    Image.fromarray(simulate(512, 384).image).save(tmp_path / "film.png")
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["napari-malaria", "marks", *arguments.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return run


def calls(path):
    return [(float(row["x"]), float(row["y"]), row["label"]) for row in csv.DictReader(path.read_text().splitlines())]


def test_two_readers_marks_give_a_consensus(marks, tmp_path):
    (tmp_path / "a.csv").write_text("x,y,label\n100,100,ring\n300,100,ring\n100,300,Pf")
    (tmp_path / "b.csv").write_text("x,y,label\n104,102,schizont\n300,100,red_cell")
    assert marks("import film.png a.csv --reader A --map Pf=gametocyte") == (
        0,
        "Imported 3 new, 0 changed, 0 there already.\n",
    )
    assert marks("export film.png out.csv --consensus")[0] == 2
    assert marks("export film.png out.csv --reader a")[0] == 0
    assert calls(tmp_path / "out.csv") == [(100, 100, "ring"), (300, 100, "ring"), (100, 300, "gametocyte")]
    marks("import film.png b.csv --reader B")
    assert "1 in dispute, 1 read only once" in marks("export film.png out.csv --consensus")[1]
    assert calls(tmp_path / "out.csv") == [(102, 101, "infected")]
    assert "These readers have: A, B" in marks("export film.png none.csv --reader C")[1]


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
def test_bad_input_is_named(marks, arguments, cause):
    status, said = marks(arguments)
    assert (status, cause in said) == (2, True)

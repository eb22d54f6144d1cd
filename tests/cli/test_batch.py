import pandas as pd
import pytest
from PIL import Image

from napari_malaria.learning.simulator import simulate


@pytest.fixture(scope="module")
def smears():
    return [simulate(500, 400, diameter=44, seed=seed, parasitaemia=rate) for seed, rate in enumerate((0.3, 0.05))]


@pytest.fixture(autouse=True)
def wells(smears, tmp_path):
    (tmp_path / "plate").mkdir()
    for name, smear in zip("ab", smears, strict=True):
        Image.fromarray(smear.image).save(tmp_path / "plate" / f"{name}.png", compress_level=1)


SHEETS = {
    "plain": "specimen,Dose (nM),condition,well\na.png,0.5,=$^$,007\nb.png,-1,drug,008\n",
    "as saved in Europe": "\ufeffPlate 4;;;\r\nFile;Dose (nM);condition;well\r\n"
    " a.png ;0,5;=$^$;007\r\n;;;\r\n.\\b.png;-1;drug;008",
}


@pytest.mark.parametrize("kind", SHEETS)
def test_a_sheets_own_columns_reach_the_table_and_the_chart(tmp_path, run, kind):
    (tmp_path / "plate" / "wells.csv").write_bytes(SHEETS[kind].encode())
    run("batch --sheet plate/wells.csv --out out --over dose --group Condition")
    table = pd.read_csv(tmp_path / "out/specimens.csv", dtype={"well": str})
    assert table[["Dose (nM)", "condition", "well"]].to_numpy().tolist() == [[0.5, "'=$^$", "007"], [-1, "drug", "008"]]
    assert table.parasitaemia_percent[0] > 2 * table.parasitaemia_percent[1]
    assert 0 < table.rings[0] + table.trophozoites[0] + table.schizonts[0] <= table.infected_cells[0]
    assert table.model_version.notna().all()
    assert Image.open(tmp_path / "out/chart-wells.png").width > 500


def test_a_wrong_column_is_named_before_any_work(tmp_path, run):
    (tmp_path / "plate" / "wells.csv").write_text(SHEETS["plain"])
    assert "Dose (nM), condition, well" in run("batch plate/wells.csv --out out --over time", status=2)
    assert not (tmp_path / "out").exists()


def test_a_second_batch_adds_to_the_table_and_keeps_apart_a_specimen_of_the_same_name(tmp_path, run):
    (tmp_path / "plate" / "wells.csv").write_text("specimen,dose\na.png,-1\n")
    run("batch plate/wells.csv --out out")
    first = pd.read_csv(tmp_path / "out/specimens.csv")
    (tmp_path / "plate" / "b.png").rename(tmp_path / "a.png")
    run("batch a.png --out out")
    table = pd.read_csv(tmp_path / "out/specimens.csv")
    pd.testing.assert_frame_equal(table[:1], first, check_dtype=False)
    counts = [pd.read_csv(tmp_path / "out" / name / "fields.csv").infected_cells.sum() for name in table.results]
    assert counts == table.infected_cells.tolist() and counts[0] > counts[1]


def test_work_folders_and_results_are_no_specimens(tmp_path, run, monkeypatch):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")
    run("batch plate/a.png --out plate/first")
    assert len(paths := list((tmp_path / "plate").iterdir())) == 4
    assert "2 of 2 specimens" in run("batch --out plate/second", *paths)

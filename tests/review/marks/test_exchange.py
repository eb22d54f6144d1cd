import csv
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.geometry import shape

from napari_malaria.cells import Cells, Label
from napari_malaria.cells.labels import COLOURS
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, Region
from napari_malaria.review.decisions import Review
from napari_malaria.review.exchange.annotations import Turn
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.importing import map_classes, read_marks, take_in, unmapped_classes
from napari_malaria.review.marks import Purpose
from napari_malaria.slides import open_slide

NOTE = '=1+1, "anneau" é血\nsecond line'
SQUARE = [[90, 90], [110, 90], [110, 110], [90, 110], [90, 90]]


@pytest.fixture
def load(tmp_path):
    def write_and_import(review, name, content, **options):
        path = tmp_path / name
        if content is not None:
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return take_in(review, read_marks(path, review.slide), **options)

    return write_and_import


@pytest.fixture
def save(tmp_path):
    def export(review, name):
        export_items(tmp_path / name, review.slide, review.store.items, 40)
        return (tmp_path / name).read_text(encoding="utf-8")

    return export


def calls(review):
    return sorted(
        (mark.x, mark.y, mark.class_name if mark.unmapped else mark.label.key) for mark in review.store.marks.values()
    )


def feature(kind, coordinates, name="ring", **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": name}, **properties}}


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.mark.parametrize("name", ["m.csv", "m.geojson", "m.json", "M.CSV"])
def test_a_round_trip_loses_nothing_and_a_second_import_doubles_nothing(review, slide, load, save, name):
    review.decide([0, 4], Label.SCHIZONT)
    review.set_note(review.add(2.25, 700.5, Label.UNSURE), NOTE)
    review.add_area(Region(((0, 0), (90, 90), (90, 0), (0, 90))), Purpose.LEAVE_OUT)
    review.add_area(Region.box(0, 0, 900, 700), Purpose.COUNT)
    load(review, "other.csv", "x,y,label\n800,100,Tumor\n800,200,pos", classes={"POS": Label.INFECTED})
    load(review, "other.geojson", feature("Polygon", [[[0, 0], [900, 0], [0, 700], [0, 0]], SQUARE], "Stroma"))
    save(review, name)
    other = Review(slide, "second reader")
    assert load(other, name, None)[:3] == (8, 0, 0)
    assert (other.store.marks, other.store.areas) == (review.store.marks, review.store.areas)
    assert load(other, name, None)[:3] == load(review, name, None)[:3] == (0, 0, 8)
    assert len(other.store.history) == 1


@pytest.mark.parametrize("suffix", ["csv", "geojson", "json"])
def test_the_first_releases_exports_still_import(slide, suffix):
    ring, mapped, area = read_marks(Path(__file__).with_name("stored") / f"exported-v1.{suffix}", slide).items
    assert (ring.x, ring.y, ring.label, ring.note, ring.score, ring.reader) == (100.5, 200, Label.RING, "=é", 0.9, "A")
    assert (mapped.label, mapped.class_name, area.purpose) == (Label.INFECTED, "Pf", Purpose.LEAVE_OUT)


@pytest.mark.parametrize("name", ["m.csv", "m.geojson", "m.json"])
def test_marks_return_to_their_fields(folder, load, save, name):
    first, second = (Review(open_slide(folder), reader) for reader in "AB")
    first.add(50, 50, Label.RING, 1), first.add(50, 50, Label.PLATELET, 3)
    save(first, name), load(second, name, None)
    assert second.store.marks == first.store.marks


def test_fields_are_found_by_name_and_never_guessed(folder, load):
    review = Review(open_slide(folder), "A")
    imported = load(review, "m.csv", "image,x,y,label\nC:\\lab\\B.JPG,5,5,ring\nq.png,5,5,ring")
    load(review, "d.csv", "x,y,label\n5,5,ring")
    assert review.merged.cells.image.tolist() == [1, 3]
    assert "q.png" in imported.warnings[0]
    with pytest.raises(InputError, match="image column"):
        load(review, "m.csv", "x,y,label\n5,5,ring")


def test_an_import_replaces_the_mark_on_the_same_cell_and_is_one_step(review, load):
    review.decide([0], Label.RING)
    review.set_note(0, "mine")
    before = dict(review.store.marks)
    assert load(review, "m.csv", "id,x,y,label\n1,108,95,schizont\n1,200,100,RBC\n3,200,100,RBC")[:3] == (1, 1, 0)
    assert load(review, "n.csv", "id,x,y,label\n3,400,400,ring").new == 1
    assert (len(review.merged.cells), review.merged.mark_at[0].note) == (20, "mine")
    review.undo(), review.undo()
    assert review.store.marks == before


def test_unknown_classes_are_kept_until_mapped_and_stay_mapped(review, load, save):
    table = "x,y,label\n100,100,Pf\n200,100,Pf"
    assert "Pf" in load(review, "m.csv", table).warnings[0]
    assert (unmapped_classes(review), review.merged.tally.by_label[Label.UNSURE]) == ({("Pf", False): 2}, 2)
    assert [row["label"] for row in csv.DictReader(save(review, "out.csv").splitlines())] == ["Pf", "Pf"]
    map_classes(review, {"Pf": Label.RING})
    load(review, "m.csv", table)
    assert calls(review) == [(100, 100, "ring"), (200, 100, "ring")]


def test_qupath_gets_classes_colours_and_places_within_the_scanned_area(review, slide, load, save, monkeypatch):
    monkeypatch.setattr(type(slide.pictures[0]), "bounds", Box(30, 50, 1000, 800))
    review.accept([0])
    (exported,) = strict(save(review, "m.geojson"))["features"]
    assert shape(exported["geometry"]).centroid.coords[0] == pytest.approx((70, 50))
    assert exported["properties"]["classification"] == {"name": "ring", "color": list(COLOURS[Label.RING])}
    del exported["properties"]["metadata"]  # as QuPath before 0.5 would
    other = Review(slide, "B", review.merged.analysis)
    load(other, "back.geojson", [exported])
    assert list(other.merged.mark_at) == [0]


def test_a_missing_score_is_never_written_or_read_as_a_number(review, analysis, load, save):
    review.set_analysis(replace(analysis, cells=Cells.at([300], 300, 20)))
    review.accept([0])
    load(review, "nan.geojson", feature("Point", [5, 5], measurements={"score": float("nan")}))
    load(review, "nan.csv", "x,y,label,score\n50,50,ring,NaN")
    assert [mark.score for mark in review.store.marks.values()] == [None] * 3
    assert len(strict(save(review, "m.geojson"))["features"]) == len(strict(save(review, "m.json"))["annotations"]) == 3


def test_every_exported_polygon_is_closed_and_valid(review, analysis, load, save):
    pinched = [30, 30, 30, 30, 0, 30, 30, 30] * 2
    review.set_analysis(replace(analysis, cells=Cells.at([300, 400], 300, [[0.1] * 16, pinched])))
    review.accept([0, 1])
    hole, bow_tie = [[95, 95], [105, 95], [100, 105], [95, 95]], [[0, 0], [20, 20], [20, 0], [0, 20], [0, 0]]
    load(review, "odd.geojson", [feature("Polygon", [SQUARE, hole]), feature("Polygon", [bow_tie])])
    geometries = [entry["geometry"] for entry in strict(save(review, "m.geojson"))["features"]]
    assert [shape(geometry).is_valid and shape(geometry).area > 0 for geometry in geometries] == [True] * 4
    assert all(ring[0] == ring[-1] for each in geometries if each["type"] == "Polygon" for ring in each["coordinates"])
    assert shapely.get_num_interior_rings([shape(geometry) for geometry in geometries]).sum() == 1


def test_coco_has_boxes_outlines_and_classes(review, save):
    review.accept([0])
    review.add(800, 700, Label.PLATELET)
    coco = strict(save(review, "m.json"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert coco["images"] == [{"id": 1, "file_name": "film.png", "width": 1000, "height": 800}]
    found = [
        (names[entry["category_id"]], entry["bbox"], len(entry["segmentation"][0])) for entry in coco["annotations"]
    ]
    assert found == [("ring", [80, 80, 40, 40], 32), ("platelet", [780, 680, 40, 40], 32)]


def test_a_note_stays_text_in_a_spreadsheet(review, save):
    review.set_note(0, NOTE)
    assert next(csv.DictReader(save(review, "m.csv").splitlines(keepends=True)))["note"] == "'" + NOTE


@pytest.mark.parametrize(
    "content",
    [
        "X;Y;Label;Note\r\n100,5;200;Ring;é\r\n;;;\r\n300;1 000,25;Red Cell;\r\n",
        "\ufeffsep=;\nMarks of Monday\n\nlabel;note;y;x\nRING;é;200;100.5\n\nuninfected;;1.000,25;300\n",
        'x, y, label, note\n"100,5", 200, ring ,é\n300, "1,000.25", RBC',
        "x\ty\tclass\tnote\n100.5\t200\tring\té\n3E2\t1000.25\tred_cell\t\n".encode("utf-16"),
        "x;y;label;note\n100,5;200;ring;é\n300;1000,25;red_cell;\n".encode("cp1252"),
    ],
)
def test_a_spreadsheets_csv_reads_like_a_clean_one(review, load, content):
    load(review, "m.csv", content)
    assert calls(review) == [(100.5, 200, "ring"), (300, 1000.25, "red_cell")]
    assert [mark.note for mark in review.store.marks.values()] == ["é", ""]


@pytest.mark.parametrize(
    ("rows", "x"), [("1.250;2,5", 1250), ("1,250;2,5", 1.25), ("1.250;2.5", 1.25), ("1,250;2.5", 1250)]
)
def test_a_files_other_numbers_tell_thousands_from_decimals(review, load, rows, x):
    load(review, "m.csv", f"x;y;label\n{rows};ring")
    assert calls(review) == [(x, 2.5, "ring")]


FOREIGN = {
    "imagescope.xml": """<Annotations><Annotation Id="1" Name="Ring"><Regions><Region Id="1" Type="2"><Vertices>
        <Vertex X="90" Y="180"/><Vertex X="110" Y="220"/></Vertices></Region><Region Id="2" Type="4"><Vertices>
        <Vertex X="0" Y="0"/><Vertex X="9" Y="9"/></Vertices></Region></Regions></Annotation></Annotations>""",
    "asap.xml": """<ASAP_Annotations><Annotations><Annotation Name="Annotation 0" Type="Dot" PartOfGroup="rings">
        <Coordinates><Coordinate X="100,0" Y="200"/></Coordinates></Annotation></Annotations></ASAP_Annotations>""",
    "voc.xml": """<annotation><filename>film.jpg</filename><object><name>ring</name><bndbox><xmin>80</xmin>
        <ymin>190</ymin><xmax>120</xmax><ymax>210</ymax></bndbox></object></annotation>""",
    "bbbc041.json": """[{"image": {"pathname": "/images/film.png"}, "objects": [{"category": "ring",
        "bounding_box": {"minimum": {"r": 190, "c": 80}, "maximum": {"r": 210, "c": 120}}}]}]""",
    "qupath.geojson": json.dumps(feature("MultiPoint", [[100, 200]], measurements=[{"name": "Area", "value": "NaN"}])),
    "labelme.json": """{"shapes": [{"label": "ring", "points": [[100, 200], [110, 200]], "shape_type": "circle"},
        {"label": "ring", "points": [[0, 0], [9, 9]], "shape_type": "line"}], "imagePath": "film.png"}""",
    "napari-points.csv": "index,axis-0,axis-1,axis-2,label\n0,3,200,100,ring",
    "napari-shapes.csv": "index,shape-type,vertex-index,axis-0,axis-1,label\n"
    + "".join(f"0,rectangle,{n},{y + 100},{x},ring\n" for n, (x, y) in enumerate(SQUARE[:4])),
    "boxes.csv": "image,x0,y0,x1,y1,label\nfilm.png,80,190,120,210,ring",
}


@pytest.mark.parametrize("name", FOREIGN)
def test_other_programs_files(review, load, name):
    load(review, name, FOREIGN[name])
    assert calls(review) == [(100, 200, "ring")]


def test_cells_merged_into_one_object_are_marks_and_a_merged_region_stays_one(review, load):
    parts = [[[[x + shift, y] for x, y in SQUARE]] for shift in (0, 800)]
    collection = {"type": "GeometryCollection", "geometries": [{"type": "Point", "coordinates": [5, 500]}]}
    merged = [feature("MultiPolygon", parts), feature("MultiPolygon", parts, "Ignore*")]
    for _ in range(2):
        load(review, "m.geojson", [*merged, feature("", []) | {"geometry": collection}])
        assert calls(review) == [(5, 500, "ring"), (100, 100, "ring"), (900, 100, "ring")]
        assert [area.shape[:12] for area in review.store.areas.values()] == ["MULTIPOLYGON"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", "x,y,label\n1,2,ring\nabc,2,ring", "line 3: x is 'abc'"),
        ("m.csv", "x,y,label\n1,2,ring\n,2,ring", "line 3: x or y is missing"),
        ("m.csv", "x,y,label\n1,2,ring\ninf,2,ring", "line 3: a coordinate"),
        ("m.csv", "x,y,label\n1,5,2,5,ring", "decimal comma"),
        ("m.csv", 'x,y,label\n"1,250",2,ring', "thousands"),
        ("m.csv", 'x,y,label,note\n1,2,ring,"cut\n3,4,ring,', "not a table"),
        ("m.csv", "x,x,y,label\n1,2,3,ring", "two columns"),
        ("m.csv", "", "no header"),
        ("m.geojson", '{"features": [', "not annotations"),
        ("m.geojson", [feature("Point", [1, 2]), feature("Point", [float("nan"), 2])], "object 2"),
        ("m.geojson", [feature("Point", [1, 2]), feature("Point", [None, 2])], "object 2: a coordinate is not a"),
        ("m.geojson", [feature("Polygon", [[*SQUARE[:2], [5, None], SQUARE[0]]])], "object 1: a coordinate is not a"),
        ("m.geojson", [feature("Polygon", [[*SQUARE[:2], None, SQUARE[0]]])], "object 1: a coordinate is not a"),
        ("m.geojson", [feature("MultiPoint", [[1, 2], [3]])], "object 1: .*a coordinate is not a"),
        pytest.param("m.json", "[" * 100_000, "nested too deeply", id="nesting"),
        ("m.json", {"cells": 3}, "lacks its 'geometry'"),
        ("m.geojson", feature("Polygon", [[[n * 37 % 101, n * n % 103] for n in range(900)]]), "crosses itself"),
        ("m.xml", '<!DOCTYPE a [<!ENTITY e "ring">]><annotation>&e;</annotation>', "not XML"),
        ("m.xml", "<Image/>", "not the XML of"),
        ("m.xlsx", "", "imported from"),
        ("absent.csv", None, "no such file"),
    ],
)
def test_a_failed_import_names_its_cause_and_changes_nothing(review, load, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load(review, name, content)
    assert not review.store.history


@settings(max_examples=300)
@given(st.sampled_from(sorted(FOREIGN)), st.data())
def test_a_mangled_file_is_read_or_refused(slide, tmp_path, name, data):
    text = FOREIGN[name]
    junk = st.sampled_from(["", "null", "1e999", "NaN", "[]", "{}", '""', "-", "9" * 400, "\0", "\\ud800", ",", "true"])
    for _ in range(data.draw(st.integers(1, 2))):
        start = data.draw(st.integers(0, len(text)))
        text = text[:start] + data.draw(junk) + text[start + data.draw(st.integers(0, 6)) :]
    (tmp_path / name).write_text(text)
    with suppress(InputError):
        items = read_marks(tmp_path / name, slide).items
        export_items(tmp_path / "out.geojson", slide, items, 40)
        assert len(strict((tmp_path / "out.geojson").read_text())["features"]) == len(items)


@pytest.mark.parametrize(
    ("file", "marks", "regions"),
    [
        ("asap/CMU-1_detection.xml", 24, 0),
        ("imagescope/wak_test_image.xml", 1, 0),
        ("voc/BloodImage_00000.xml", 20, 0),
        ("qupath/dlup_qupath05.geojson", 3, 0),
        ("qupath/luna_test_cell_detections.geojson", 2, 0),
        ("qupath/luna_test_object_classification.geojson", 1, 0),
        ("qupath/pylmd_annotated_regions_Qupath.geojson", 4, 1),
    ],
)
def test_real_files(real_data, review, file, marks, regions):
    for _ in range(2):
        take_in(review, read_marks(real_data / "formats" / "annotations" / file, review.slide, frame=Turn.STORED))
        assert (len(review.store.marks), len(review.store.areas)) == (marks, regions)


def test_bbbc041s_own_file_gives_each_picture_its_cells(real_data, tmp_path, photograph):
    path = real_data / "formats" / "annotations" / "bbbc041" / "two-images.json"
    for entry in json.loads(path.read_text()):
        slide = open_slide(photograph(tmp_path / entry["image"]["pathname"].rpartition("/")[2]))
        items = read_marks(path, slide, frame=Turn.STORED).items
        assert len(items) == len(entry["objects"])
        assert not any(item.unmapped for item in items)

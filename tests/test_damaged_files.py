"""Each value of each JSON file that we parse is swapped for junk. The outcome is a result or a message, never a crash.

A seeded sample of the swaps runs by default. FUZZ_SWAPS=100000 tries them all.
"""

import json
import os
import random
import shutil
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

from napari_malaria.cases import wording
from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.findings import Findings, stored_work
from napari_malaria.errors import InputError
from napari_malaria.review.exchange.annotations import Turn
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.importing import read_marks
from napari_malaria.review.merged import Merged
from napari_malaria.review.navigation import Place, SeenArea
from napari_malaria.review.panels.panel import Panel
from napari_malaria.review.readers import file_stem
from napari_malaria.slides import open_slide
from napari_malaria.slides.work_folder import work_folder

TESTS = Path(__file__).parent
JUNK = [None, True, 0, -1, 1e300, 10**30, float("nan"), "", "\ud800/../\0", [], [[]], {}]
# Swaps that once crashed, and are always tried.
FINDS = [
    (("thick_film", "parasites"), 10**30),
    (("findings", "count", "confirmed", "by_label"), {}),
    (("findings", "count", "figure", 0), -1),
    (("findings", "count", "figure", 1), float("nan")),
    (("model_version",), None),
    (("warnings", 0), 0),
    (("finished",), []),
]
SWAPS = int(os.environ.get("FUZZ_SWAPS", 60))


def places(node, path=()):
    yield path
    children = node.items() if isinstance(node, dict) else enumerate(node[:2]) if isinstance(node, list) else ()
    for key, child in children:
        yield from places(child, (*path, key))


def fuzz(text, write, use):
    write(text)
    use()
    paths = list(places(json.loads(text)))
    swaps = [(path, junk) for path in paths for junk in JUNK]
    finds = [(path, junk) for path, junk in FINDS if path in paths]
    crashes = []
    for path, junk in [*finds, *random.Random(0).sample(swaps, min(SWAPS, len(swaps)))]:
        *parents, last = (0, *path)
        reduce(getitem, parents, holder := [json.loads(text)])[last] = junk
        write(json.dumps(holder[0]))
        try:
            with suppress(InputError):
                use()
        except Exception as error:
            crashes.append(f"{path} = {junk!a}: {error!a:.90}")
    assert not crashes, "\n".join(crashes)


@pytest.fixture
def slide(analysed_slide):
    return analysed_slide()[0]


@pytest.mark.parametrize("suffix", ["geojson", "json"])
def test_exported_marks(slide, tmp_path, suffix):
    def use():
        items = read_marks(file, slide, frame=Turn.STORED).items  # they were made on another picture
        Merged(slide, None, [item for item in items if hasattr(item, "x")])
        for out in "out.csv", "out.geojson", "out.json":
            export_items(tmp_path / out, slide, items, 40)

    file = tmp_path / f"marks.{suffix}"
    fuzz((TESTS / f"review/marks/stored/exported-v1.{suffix}").read_text(), file.write_text, use)


def count(slide):
    findings = Findings.of(*stored_work(slide, "A"))
    json.dumps(findings.summary(), allow_nan=False)
    return wording.as_text(findings)


@pytest.mark.parametrize(
    ("example", "name"),
    [
        ("cases/stored/specimen.json", "specimen.json"),
        ("cases/stored/remarks.json", f"remarks/{file_stem('A')}.json"),
        ("cases/stored/record.json", "reports/1/record.json"),
        ("review/marks/stored/place-v1.json", f"places/{file_stem('A')}.json"),
    ],
)
def test_a_work_folders_files(slide, example, name):
    def use():
        count(slide)
        for record in signed_records(slide):
            str((record.short_density, record.parasite_seen, record.status, record.when))
        for packed in Place.load(slide, "A").seen.values():
            SeenArea(slide.pictures[0], packed)

    (file := work_folder(slide) / name).parent.mkdir(parents=True, exist_ok=True)
    fuzz((TESTS / example).read_text(encoding="utf-8"), lambda text: file.write_bytes(text.encode()), use)


def test_a_work_folders_record(slide):
    file = work_folder(slide) / "slide.json"
    fuzz(file.read_text(), file.write_text, lambda: count(slide))


def test_a_stored_analysis(slide):
    def write(text):
        np.savez(file, **arrays | {"about": np.frombuffer(text.encode(), np.uint8)})

    with np.load(file := work_folder(slide) / "analysis-default.npz") as stored:
        arrays = dict(stored)
    about = json.loads(arrays["about"].tobytes()) | {"left_out": [[[0, 0, 9, 9], "blurred", 0]], "warnings": ["Dim."]}
    about["region"] = {"vertices": [[0, 0], [600, 0], [0, 400]], "image": 0}
    fuzz(json.dumps(about), write, lambda: count(slide))


def test_a_panels_plan(tmp_path):
    def use():
        outcome = Panel(folder).outcome()
        return outcome.summary(), outcome.agreement(), [*map(outcome.progress, range(len(outcome.plan.assignments)))]

    folder = shutil.copytree(TESTS / "review/panels/stored/panel", tmp_path / "panel")
    fuzz((folder / "panel.json").read_text(), (folder / "panel.json").write_text, use)


@pytest.mark.parametrize("name", ["zarr.json", "0/zarr.json"])
def test_ome_zarr(tmp_path, name):
    def use():
        picture = open_slide(folder).pictures[0]
        picture.read(len(picture.levels) - 1, picture.levels[-1].box)

    folder = shutil.copytree(TESTS / "slides/stored/pyramid.ome.zarr", tmp_path / "pyramid.ome.zarr")
    fuzz((folder / name).read_text(), (folder / name).write_text, use)

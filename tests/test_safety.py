"""No file can make us run code, reach the network or read outside its folder. Nothing leaves the machine unasked."""

import json
import os
import pickle
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from napari_malaria.errors import InputError
from napari_malaria.methods.runtime import Network
from napari_malaria.review.panels.packet import Packet
from napari_malaria.slides.work_folder import work_folder

SECRET = "do not read this"


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret.txt").write_text(SECRET)
    return tmp_path / "secret.txt"


@pytest.fixture
def address():
    """Of a server on this machine, to which the test must not connect."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_a_descriptors_addresses_are_not_followed(run, analysed_slide, address):
    analysed_slide()
    run("convert film.png")
    descriptor = Path("film.dzi")
    text = descriptor.read_text().replace("<Image ", f'<!DOCTYPE Image SYSTEM "{address}"><Image Url="{address}" ')
    descriptor.write_text(text)
    run("convert film.dzi copy.dzi")
    Path("film_files").rename("elsewhere")
    assert "is not beside it" in run("convert film.dzi other.dzi", status=2)


def test_an_annotations_entities_and_picture_names_are_not_followed(run, analysed_slide, secret, address):
    analysed_slide()
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    for source in secret.as_uri(), address:
        entity = f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{source}">]>'
        Path("m.xml").write_text(f"{entity}<annotation><object><name>&e;</name>{box}</object></annotation>")
        assert SECRET not in run("marks import film.png m.xml --reader A", status=2)
    image = {"id": 1, "file_name": address + "film.png", "coco_url": address}
    marks = [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}]
    coco = {"images": [image], "categories": [{"id": 1, "name": "ring"}], "annotations": marks}
    Path("m.json").write_text(json.dumps(coco))
    assert "Imported 1 new" in run("marks import film.png m.json --reader A")


def test_a_readers_name_leads_nowhere(run, analysed_slide, tmp_path):
    slide, *_ = analysed_slide()
    Path("m.csv").write_text("x,y,label\n5,5,ring")
    run("marks import film.png m.csv --reader ../../../out")
    run("panel create study film.png --cells 2 --reader ../../a --reader /b")
    assert len(list(work_folder(slide).glob("marks/*.sqlite"))) == 1
    assert len(list(Path("study/readers").glob("*.cells"))) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"film.png", "m.csv", "study"}


def test_a_panels_file_cannot_choose_where_answers_go(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.cells", "w") as file:
        file.writestr("cover.json", json.dumps({"subject": "../../../elsewhere", "reader": "A", "cells": 0}))
    with pytest.raises(InputError, match=r"a\.cells.*subject"):
        Packet(tmp_path / "a.cells")


@pytest.mark.parametrize("suffix", ["onnx", "safetensors", "pt"])
def test_a_pickle_is_never_run_as_a_model(run, analysed_slide, tmp_path, suffix):
    analysed_slide()
    Path(model := f"model.{suffix}").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    for line in "card", "classify . --out calls.csv --model", "analyze film.png --out out --model":
        assert model in run(line, model, status=2)
    assert not (tmp_path / "ran").exists()


def test_a_pickle_is_never_run_as_a_stored_analysis(run, analysed_slide, tmp_path):
    slide, *_ = analysed_slide()
    np.savez(work_folder(slide) / "analysis-default.npz", about=np.array(Trap(tmp_path / "ran")))
    assert "damaged" in run("count film.png", status=2)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("location", ["secret.txt", "../secret.txt", "{}"])
def test_a_model_cannot_take_its_weights_from_another_file(secret, tmp_path, monkeypatch, location):
    weights = TensorProto(name="w", data_type=TensorProto.UINT8, dims=[len(SECRET)], data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value=location.format(secret))
    output = helper.make_tensor_value_info("y", TensorProto.UINT8, [len(SECRET)])
    graph = helper.make_graph([helper.make_node("Identity", ["w"], ["y"])], "model", [], [output], [weights])
    (path := tmp_path / "models" / "model.onnx").parent.mkdir()
    model = helper.make_model(graph, ir_version=8, opset_imports=[onnx.OperatorSetIdProto(version=17)])
    path.write_bytes(model.SerializeToString())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"model\.onnx"):
        Network(path)


def test_an_analysis_leaves_no_telemetry(tmp_path):
    """ONNX Runtime keeps a device identifier and a queue of events in the user's folders, unless it is told not to."""
    Image.new("RGB", (200, 200), "white").save(tmp_path / "glass.png")
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    command = [sys.executable, "-m", "napari_malaria", "analyze", "glass.png", "--out", "out"]
    subprocess.run(command, cwd=tmp_path, env=environment | {"HOME": str(home)}, check=True, capture_output=True)
    assert not list(home.iterdir())

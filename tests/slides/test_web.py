"""Slides on a web server: one of the tests' own, on this computer, with delays and faults."""

import re
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
import tifffile
import zarr

from napari_malaria import analyze
from napari_malaria.errors import InputError
from napari_malaria.files import cache_folder, data_folder
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.learning.simulator import simulate
from napari_malaria.slides import disk_cache, open_slide, server
from napari_malaria.slides.address import source_of
from napari_malaria.slides.formats import web
from napari_malaria.slides.work_folder import work_folder

KINDS = "slide.dzi", "slide.tiff", "two.ome.zarr", "sharded.zarr"


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        site = self.server
        site.requests.append(SimpleNamespace(path=self.path, headers=self.headers))
        file = site.root / unquote(urlsplit(self.path).path).lstrip("/")
        if (answer := site.fault(self)) is not None:
            return self.send(*answer)
        if not file.is_file():
            return self.send(404)
        data, headers = file.read_bytes(), {"ETag": f'"{file.stat().st_mtime_ns}"'}
        if not (site.has_ranges and "Range" in self.headers):
            return self.send(200, data, headers)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else len(data) - int(last)
        part = data[start : int(last) + 1 if first and last else None]
        return self.send(206, part, headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"})

    def send(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        with suppress(OSError):  # the client has hung up
            super().handle()

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size, block_on_close = 128, False

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.requests, self.has_ranges, self.fault = root, [], True, lambda request: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "PAUSES_S", (0, 0))
    with Site(tmp_path) as site:
        yield site
    server._connections().clear()


@pytest.fixture
def publish(pattern, deepzoom, tiled_tiff, tmp_path, site):
    def write(name, pixels=None):
        pixels = pattern() if pixels is None else pixels
        if name.endswith(".dzi"):
            deepzoom(pixels, name[:-4])
        elif name.endswith(".tiff"):
            tiled_tiff(pixels, name, compression="zlib", compressionargs={"level": 1}, tile=256)
        else:
            is_sharded = name.startswith("sharded")
            group = zarr.open_group(tmp_path / name, mode="w", zarr_format=3 if is_sharded else 2)
            layout = {"chunks": (3, 256, 256), "shards": (3, 512, 512) if is_sharded else None}
            for step in 1, 4:
                data = np.moveaxis(pixels[::step, ::step], 2, 0)
                group.create_array(str(step), shape=data.shape, dtype=data.dtype, **layout)[:] = data
            group.attrs["multiscales"] = [{"axes": list("cyx"), "datasets": [{"path": "1"}, {"path": "4"}]}]
        return f"{site.url}/{name}"

    return write


@pytest.mark.parametrize("has_ranges", [True, False], ids=["ranges", "no ranges"])
@pytest.mark.parametrize("name", KINDS)
def test_a_slide_is_the_same_as_on_a_disk_and_is_fetched_once(
    site, publish, pattern, whole, tmp_path, name, has_ranges
):
    site.has_ranges, url = has_ranges, publish(name)
    assert np.array_equal(whole(url).pixels, pattern())
    slide, local = open_slide(url), open_slide(tmp_path / name)
    assert (slide.name, slide.fingerprint, slide.path) == (name, local.fingerprint, None)
    assert slide.pictures[0].levels == local.pictures[0].levels
    site.requests.clear()
    assert np.array_equal(slide.pictures[0].read(0, slide.pictures[0].box).pixels, pattern())
    assert not site.requests
    publish(name, pattern(seed=1))
    assert np.array_equal(whole(url).pixels, pattern(seed=1))


@pytest.mark.parametrize("options", [{"depth": "onetile"}, {"depth": "one"}, {"suffix": ".jpg"}], ids=str)
def test_pyramids_that_are_laid_out_otherwise(site, deepzoom, pattern, whole, options):
    path = deepzoom(pattern(), "血 1", **options)
    path.write_text(path.read_text().replace('"jpg"', '"jpeg"'))
    for level in 0, 1:
        assert np.array_equal(whole(f"{site.url}/血 1.dzi", level).pixels, whole(path, level).pixels)


@pytest.mark.parametrize("name", KINDS[:3])
def test_tiles_are_fetched_side_by_side(site, publish, name):
    picture, together = open_slide(publish(name)).pictures[0], threading.Barrier(6)

    def wait_for_the_others(request):
        together.wait(20)

    site.fault = wait_for_the_others
    assert not picture.read(0, Box(300, 0, 999, 500)).gaps and not together.broken


def test_a_404_is_an_absent_tile_unless_the_slide_has_gone(site, publish, whole, tmp_path, monkeypatch):
    url = publish("slide.dzi")
    (tmp_path / "slide_files/10/1_1.png").unlink()
    assert whole(url).gaps == (LeftOut(Box(254, 254, 508, 508), "absent"),)
    picture = open_slide(url).pictures[0]
    (tmp_path / "slide.dzi").unlink()
    monkeypatch.setattr(web, "STILL_THERE_S", -1)
    with pytest.raises(InputError, match="has gone"):
        picture.read(0, picture.box)


def cut_off(request):
    request.close_connection = True
    return 200, b"half", {"Content-Length": 100}


FAULTS = {
    "keeps failing": lambda request: (503,),
    "keeps breaking": cut_off,
    "does not answer in time": lambda request: request.rfile.read(1) or (404,),  # until the client hangs up
}


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("name", KINDS[:3])
def test_a_fault_is_tried_again_and_never_becomes_glass(site, publish, pattern, monkeypatch, name, cause):
    picture, box = open_slide(publish(name)).pictures[0], Box(300, 300, 400, 400)
    site.fault = FAULTS[cause]
    with monkeypatch.context() as patch, pytest.raises(InputError, match=f"{name}: .*{cause}"):
        patch.setattr(server, "TIMEOUT_S", 0.05 if "time" in cause else 20)
        picture.read(0, box)
    once = iter([FAULTS["keeps failing" if "time" in cause else cause]])
    site.fault = lambda request: next(once, lambda _: None)(request)
    assert np.array_equal(picture.read(0, box).pixels, pattern()[box.slices])


@pytest.mark.parametrize(
    ("answer", "cause"), [((403,), "refuses it"), ((200, b"Log in", {"Content-Type": "text/html"}), "a web page")]
)
def test_a_session_that_has_run_out_is_no_gap(site, publish, answer, cause):
    picture = open_slide(publish("slide.dzi")).pictures[0]
    site.fault = lambda request: answer
    with pytest.raises(InputError, match=cause):
        picture.read(0, picture.box)


def test_a_tiff_that_is_replaced_while_open_has_gone(publish, pattern):
    picture = open_slide(publish("slide.tiff")).pictures[0]
    publish("slide.tiff", pattern(seed=1))
    with pytest.raises(InputError, match="has gone"):
        picture.read(0, picture.box)


def test_a_run_that_the_server_stops_resumes(site, publish, tmp_path, monkeypatch):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")
    url = publish("slide.dzi", np.tile(simulate(640, 160, diameter=36, seed=1).image, (1, 10, 1)))
    folder = work_folder(open_slide(url))

    def once_under_way(done, total):
        if total and not done:
            shutil.rmtree(cache_folder() / "web", ignore_errors=True)
            site.fault = lambda request: (500,) if request.path.endswith("/13/22_0.png") else None

    with pytest.raises(InputError, match="keeps failing"):
        analyze(url, cell_diameter=36, keep=True, progress=once_under_way, start_at=Region.box(0, 0, 100, 100))
    assert any(folder.glob("blocks-*/*/[!.]*"))
    assert folder.is_relative_to(data_folder())
    site.fault = lambda request: None
    resumed, local = analyze(url, cell_diameter=36, keep=True), analyze(tmp_path / "slide.dzi", cell_diameter=36)
    assert len(local.cells) > 100 and np.array_equal(resumed.cells.x, local.cells.x) and not resumed.left_out


def test_no_other_server_is_contacted(site, publish, whole, tmp_path, monkeypatch):
    url = publish("slide.dzi")
    with Site(tmp_path) as other:
        for name in "http_proxy", "HTTP_PROXY", "all_proxy":
            monkeypatch.setenv(name, other.url)
        descriptor = tmp_path / "slide.dzi"
        descriptor.write_text(descriptor.read_text().replace("<Image ", f'<Image Url="{other.url}/slide_files/" '))
        site.fault = lambda r: (302, b"", {"Location": r.path.replace("/old/", "/")}) if "/old/" in r.path else None
        assert not whole(f"{site.url}/old/slide.dzi").gaps
        site.fault = lambda request: (302, b"", {"Location": f"{other.url}/slide.dzi?key=s3cret"})
        with pytest.raises(InputError, match=rf"points to {other.url}/slide\.dzi\. If"):
            open_slide(url)
        assert not other.requests


def test_secrets_reach_the_server_and_nothing_else(site, publish, run, tmp_path, private_folders):
    url = publish("slide.dzi", simulate(512, 384).image).replace("//", "//ann:pa%24s3cret@") + "?token=s3cret//x"
    (tmp_path / "m.csv").write_text("x,y,label\n100,100,artefact")
    said = run("analyze --out out", url) + run("marks import", url, "m.csv", "--reader", "A")
    said += run("marks export", url, "out/m.json", "--reader", "A") + run("convert", url, "out/copy")
    said += run("report --reader A --out out", url) + run("count --reader A", url)
    assert "Wrote 1 marks" in said
    assert {(each.headers["Authorization"], urlsplit(each.path).query) for each in site.requests} == {
        ("Basic YW5uOnBhJHMzY3JldA==", "token=s3cret//x")
    }
    assert {name for each in site.requests for name in each.headers} <= {
        *("Host", "Accept-Encoding", "User-Agent", "Authorization", "Range")
    }
    for fault in *FAULTS.values(), lambda request: (401,), lambda request: (404,):
        site.fault = fault
        said += run("analyze --out out", url, status=2)
    said += run("analyze --out out", "http://ann:s3cret/1@127.0.0.1/a.dzi", status=2) + repr(source_of(url))
    files = [path for folder in (tmp_path / "out", private_folders) for path in folder.rglob("*") if path.is_file()]
    assert "s3cret" not in said + str(files) and not any(b"s3cret" in path.read_bytes() for path in files)


def test_the_cache_keeps_to_its_limit_and_mends_itself(publish, pattern, whole, monkeypatch):
    monkeypatch.setattr(disk_cache, "CACHE_MB", 0.5)
    url = publish("slide.dzi")
    whole(url)
    entries = list((cache_folder() / "web").iterdir())
    assert 0 < sum(entry.stat().st_size for entry in entries) <= 500_000
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-9])
    assert np.array_equal(whole(url).pixels, pattern())


def test_what_cannot_be_opened_by_its_address_says_why(site, publish, pattern, tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_text("a photograph")
    (tmp_path / "bare.dzi").write_text(Path(tmp_path, urlsplit(publish("slide.dzi")).path[1:]).read_text())
    tifffile.imwrite(tmp_path / "a.svs", pattern(), tile=(256, 256), description="Aperio Image Library")
    site.has_ranges = False
    monkeypatch.setattr(disk_cache, "CACHE_MB", 1)
    causes = {"no.dzi": "no such slide", "no.zarr": "no such slide", "a.jpg": "only a .dzi", "bare.dzi": "none of its"}
    for name, cause in (causes | {"a.svs": "can't send parts"}).items():
        with pytest.raises(InputError, match=f"^{re.escape(site.url)}/{name}: .*{cause}"):
            open_slide(f"{site.url}/{name}")

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides import Patch, slide_from_array
from napari_malaria.slides.lazy import dask_levels, for_display
from napari_malaria.slides.preview import Previewer
from napari_malaria.slides.tiled import PatchCache

VIEW = Box(1000, 700, 1700, 1200)
WAIT_S = 30


class Disk:
    """An array whose reads wait at a gate."""

    chunks = (256, 256)

    def __init__(self, pixels):
        self.pixels, self.shape, self.dtype = pixels, pixels.shape, pixels.dtype
        self.gate, self.reads, self.error = threading.Event(), [], None

    def __getitem__(self, index):
        assert self.gate.wait(WAIT_S)
        if self.error:
            raise self.error
        self.reads.append(index)
        return self.pixels[index]


@pytest.fixture
def slow(pattern):
    pixels = pattern(2048, 2048)
    disk, ready = Disk(pixels), threading.Semaphore(0)
    overview = pixels.reshape(512, 4, 512, 4, 3).mean((1, 3)).astype(np.uint8)
    previewer = Previewer(slide_from_array([disk, overview]).pictures[0], ready.release)
    yield disk, previewer, ready
    disk.gate.set()
    previewer.close()
    assert not [thread for thread in threading.enumerate() if thread.name == "tiles"]


def test_a_view_shows_at_once_in_the_right_place_and_then_sharpens(slow):
    disk, previewer, ready = slow
    sharp = disk.pixels[VIEW.slices]
    blurred = previewer.read(0, VIEW).astype(int)
    shifted = disk.pixels[VIEW.moved(1, 1).slices]
    assert 0 < np.abs(blurred - sharp).mean() < np.abs(blurred - shifted).mean() / 2
    disk.gate.set()
    while not np.array_equal(blurred, sharp):
        assert ready.acquire(timeout=WAIT_S)
        blurred = previewer.read(0, VIEW)


def test_neighbours_are_fetched_ahead_and_no_tile_twice(slow):
    disk, previewer, _ = slow
    disk.gate.set()
    previewer.read(0, VIEW)
    while busy := [thread for thread in threading.enumerate() if thread.name == "tiles"]:
        busy[0].join()
    assert len(disk.reads) == len(set(map(str, disk.reads))) == 6 * 5
    disk.gate.clear()
    panned = VIEW.moved(-200, 200)
    assert np.array_equal(previewer.read(0, panned), disk.pixels[panned.slices])


def test_a_slide_that_goes_is_reported(slow):
    disk, previewer, ready = slow
    disk.error = InputError("gone")
    disk.gate.set()
    previewer.read(0, VIEW)
    assert ready.acquire(timeout=WAIT_S)
    assert previewer.error is disk.error


def test_only_naparis_screen_gets_a_preview(pattern):
    picture = slide_from_array(pattern()).pictures[0]
    level = dask_levels(picture, lambda level, box: np.zeros((box.height, box.width, 3), np.uint8))[0]
    assert np.array_equal(np.asarray(level[10:20, 5:50]), pattern()[10:20, 5:50])
    with dask.config.set({"optimization.fuse.active": False}):  # as napari sets it, for all threads, while it draws
        assert np.asarray(level[10:20, 5:50]).any()
        with for_display(), ThreadPoolExecutor(1) as other:
            assert not np.asarray(level[10:20, 5:50]).any()
            assert np.array_equal(other.submit(np.asarray, level[10:20, 5:50]).result(), pattern()[10:20, 5:50])


def test_the_arrays_index_and_compute_as_any_dask_array(pattern):
    pixels = pattern(1100, 40)
    level = dask_levels(slide_from_array(pixels).pictures[0])[0]
    assert isinstance(level, da.Array)

    @settings(max_examples=60)
    @given(*(st.slices(side) | st.integers(0, side - 1) for side in pixels.shape))
    def check(rows, columns, colours):
        for index in (rows,), (rows, columns), (rows, columns, colours), (rows, ...), (..., colours):
            assert np.array_equal(np.asarray(level[index]), pixels[index])

    check()
    assert np.array_equal(level[3:][2:9, 1000:][:, 5:].compute(), pixels[5:12, 1005:])
    assert level.sum().compute() == copy.deepcopy(level).sum().compute() == pixels.sum()
    level[0] = 0
    assert not np.asarray(level[:1]).any()


def test_the_cache_drops_the_least_recently_used():
    cache = PatchCache(megabytes=1)
    for key in range(10):
        cache.put(key, Patch(np.zeros(300_000, np.uint8)))
        cache.get(0)
    assert [key for key in range(10) if cache.get(key)] == [0, 8, 9]

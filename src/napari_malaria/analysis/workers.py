"""Runs tasks on this machine's cores, or on a Dask cluster, a bounded number at a time."""

import os
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from napari_malaria.analysis.blocks import Part
from napari_malaria.analysis.plan import AnyTask
from napari_malaria.errors import InputError
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.address import Source

Finished = Generator[tuple[AnyTask, Part]]

# A scheduler spends as much on a bundle as on one task. But a bundle's results come late, and a lost one costs more.
LARGEST_BUNDLE = 8
TIMEOUT_S = 15
COUNT_WORKERS_EVERY_S = 1
LARGEST_KEPT_BYTES = 31 * 2**20
AHEAD = 8  # tasks for each core, so that none idles while a slow one is waited for


def cores() -> int:
    return os.process_cpu_count() or 1


def on_threads(slide: Slide, tasks: Sequence[AnyTask]) -> Finished:
    """In the tasks' order. In the order of finishing, a stopped run would favour the quick blocks, with few cells."""
    # glibc keeps freed memory up to twice the largest piece so far. Else each block pays page faults for its arrays.
    np.empty(LARGEST_KEPT_BYTES, np.uint8)
    pool = ThreadPoolExecutor(cores(), "analysis")
    try:
        yield from zip(tasks, pool.map(lambda task: task.run(slide), tasks, buffersize=AHEAD * cores()), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(slide: Slide, tasks: Sequence[AnyTask], address: str) -> Finished:
    """Workers open the slide themselves, by the same path, and send back only cells."""
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    if slide.source is None:
        raise InputError(f"{slide.name}: a cluster can analyse only slides that are files")
    try:
        client = Client(address, timeout=TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
    try:
        with client:
            yield from _in_bundles(client, deque(tasks), (slide.source, slide.fingerprint, slide.stamp))
    except KilledWorker as error:
        raise InputError(f"{address}: workers keep dying on {slide.name}. They may need more memory.") from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise InputError(f"{address}: the Dask scheduler has gone. Finished blocks are kept: run it again.") from error


def _in_bundles(client: Any, waiting: deque[AnyTask], identity: tuple[Source, str, str]) -> Finished:
    """Each message to the scheduler carries all that is ready."""
    from distributed import as_completed

    running: dict[Any, list[AnyTask]] = {}
    finishing, threads, asked = as_completed(loop=client.loop), 1, 0.0
    while waiting or running:
        if time.monotonic() > asked + COUNT_WORKERS_EVERY_S:  # workers join as a job queue grants them
            threads, asked = max(threads, _threads_of(client)), time.monotonic()
        if waiting and len(running) <= 2 * threads:
            bundles: list[list[AnyTask]] = []
            while waiting and len(running) + len(bundles) < 3 * threads + 4:
                size = min(
                    len(waiting) // (2 * threads) + 1, LARGEST_BUNDLE
                )  # small ones last, so that all end together
                bundles.append([waiting.popleft() for _ in range(size)])
            futures = client.map(_run_on_worker, [_Bundle(bundle, *identity) for bundle in bundles], pure=False)
            running |= zip(futures, bundles, strict=True)
            finishing.update(futures)
        ready = finishing.next_batch()
        for future, parts in zip(ready, client.gather(ready), strict=True):
            yield from zip(running.pop(future), parts, strict=True)


def _threads_of(client: Any) -> int:
    from distributed.comm import CommClosedError

    try:
        return sum(client.nthreads().values())
    except OSError as error:  # here it is the connection's, where one from a block may be the disk's
        raise CommClosedError from error


class _Bundle:
    """No list or dataclass, which Dask would search for tasks of its own."""

    def __init__(self, tasks: list[AnyTask], source: Source, fingerprint: str, stamp: str) -> None:
        self.tasks, self.slide = tasks, (source, fingerprint, stamp)


def _run_on_worker(bundle: _Bundle) -> list[Part]:
    return [task.run(_opened(*bundle.slide)) for task in bundle.tasks]


@lru_cache(maxsize=2)
def _opened(source: Source, fingerprint: str, stamp: str) -> Slide:
    slide = open_slide(source)
    if slide.fingerprint != fingerprint:
        raise InputError(f"{source}: a worker finds another slide at this path")
    return slide

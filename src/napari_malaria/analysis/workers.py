"""Runs tasks on this machine's cores, or on a Dask cluster, a bounded number at a time."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import lru_cache
from itertools import islice
from pathlib import Path

from napari_malaria.analysis.blocks import Part
from napari_malaria.analysis.plan import AnyTask
from napari_malaria.errors import InputError
from napari_malaria.slides import Slide, open_slide

Finished = Generator[tuple[AnyTask, Part], None, None]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(slide: Slide, tasks: Iterable[AnyTask]) -> Finished:
    pool = ThreadPoolExecutor(cores(), "analysis")
    try:
        yield from _finished(tasks, lambda task: pool.submit(task.run, slide), lambda: 2 * cores())
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(slide: Slide, tasks: Iterable[AnyTask], address: str) -> Finished:
    """Workers open the slide themselves, by the same path, and send back only cells."""
    from distributed import Client

    if slide.path is None:
        raise InputError(f"{slide.name}: a cluster can analyse only slides that are files")
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
    with client:
        pool, identity = client.get_executor(pure=False), (slide.path, slide.fingerprint, slide.stamp)
        threads = 0

        def room() -> int:
            # Workers join as a job queue grants them, so the number of tasks in flight keeps ahead of them.
            nonlocal threads
            threads = max(threads, sum(client.nthreads().values()))
            return 3 * threads + 4

        yield from _finished(tasks, lambda task: pool.submit(_run_on_worker, task, *identity), room)


def _run_on_worker(task: AnyTask, path: Path, fingerprint: str, stamp: str) -> Part:
    return task.run(_opened(path, fingerprint, stamp))


@lru_cache(maxsize=2)
def _opened(path: Path, fingerprint: str, stamp: str) -> Slide:
    slide = open_slide(path)
    if slide.fingerprint != fingerprint:
        raise InputError(f"{path}: a worker finds another slide at this path")
    return slide


def _finished(tasks: Iterable[AnyTask], submit: Callable[[AnyTask], Future], room: Callable[[], int]) -> Finished:
    waiting, running = iter(tasks), dict[Future, AnyTask]()
    while True:
        running |= {submit(task): task for task in islice(waiting, max(room() - len(running), 0))}
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()

"""What a Dask scheduler and its client spend on a run, and so how many workers they can feed.

A scheduler's heartbeats would outweigh the few blocks that two cores can do. So a worker first does real blocks, which
gives their cost, and then answers every block at once with a real one's cells, as hundreds of cores together would.
"""

import subprocess
import sys
from pathlib import Path

import psutil
from distributed import Client

from benchmarks.measure import Row
from benchmarks.slides import write_repeating_slide
from napari_malaria.analysis import blocks
from napari_malaria.analysis.run import analyze


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def replay() -> None:
    """Runs on the worker."""
    run, by_size = blocks.Task.run, {}

    def replayed(task, slide):
        if task.core.area not in by_size:
            by_size[task.core.area] = task.area, run(task, slide)
        area, part = by_size[task.core.area]
        move = 1, task.area.x0 - area.x0, task.area.y0 - area.y0
        seam = part.seam._replace(beyond=part.seam.beyond.transformed(*move))
        return part._replace(cells=part.cells.transformed(*move), seam=seam)

    blocks.Task.run = replayed


def run(scratch: Path) -> list[Row]:
    small, large = (write_repeating_slide(scratch / f"cluster{repeats}.dzi", repeats) for repeats in (4, 35))
    contact, dask = scratch / "scheduler.json", [sys.executable, "-m", "dask"]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact]
    scheduler = psutil.Popen([*dask, "scheduler", "--port", "0", *quiet], stderr=subprocess.DEVNULL)
    worker = psutil.Popen([*dask, "worker", "--nthreads", "2", "--no-nanny", *quiet], stderr=subprocess.DEVNULL)
    processes = {"scheduler": scheduler, "client": psutil.Process(), "worker": worker}

    def costs(slide: Path, address: str) -> dict[str, float]:
        """From the first block handed out to the last one gathered and kept."""
        clocks = []

        def progress(done: int, total: int) -> None:
            if done in (0, total):
                clocks.append({name: _cpu_seconds(process) for name, process in processes.items()})

        millions = len(analyze(slide, scheduler=address, keep=True, progress=progress).cells) / 1e6
        return {name: (clocks[-1][name] - clocks[-2][name]) / millions for name in processes}

    try:
        with Client(scheduler_file=contact, timeout=60) as client:
            client.wait_for_workers(1, 60)
            address = client.scheduler.address
            costs(small, address)  # the worker loads the networks
            work = costs(small, address)["worker"]
            client.run(replay)
            cost = costs(large, address) | {"worker": work}
    finally:
        for process in worker, scheduler:
            process.terminate()
            process.wait()
    rows = [Row(f"Processor time for a million cells, {name}", f"{seconds:.2f} s") for name, seconds in cost.items()]
    fed = cost["worker"] / max(cost["scheduler"], cost["client"])
    return [*rows, Row("Worker cores that one scheduler and client can keep busy", f"about {fed:.0f}")]

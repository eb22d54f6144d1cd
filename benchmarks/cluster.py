"""What a Dask scheduler spends on a block, and so how many workers one can feed."""

import subprocess
import sys
from pathlib import Path

import psutil
from distributed import Client

from benchmarks.measure import Row
from benchmarks.slides import write_repeating_slide
from napari_malaria.analysis.run import analyze


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def run(scratch: Path) -> list[Row]:
    slide, contact = write_repeating_slide(scratch / "cluster.dzi", 11), scratch / "scheduler.json"
    dask = [sys.executable, "-m", "dask"]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact]
    scheduler = psutil.Popen([*dask, "scheduler", "--port", "0", *quiet], stderr=subprocess.DEVNULL)
    worker = psutil.Popen([*dask, "worker", "--nthreads", "2", "--no-nanny", *quiet], stderr=subprocess.DEVNULL)
    processes = {"scheduler": scheduler, "client": psutil.Process(), "worker": worker}
    try:
        with Client(scheduler_file=contact, timeout=60) as client:
            client.wait_for_workers(1, 60)
            totals: list[int] = []
            analyze(slide, scheduler=client.scheduler.address)
            before = {name: _cpu_seconds(process) for name, process in processes.items()}
            analyze(slide, scheduler=client.scheduler.address, progress=lambda _, total: totals.append(total))
            cost = {name: (_cpu_seconds(process) - before[name]) / totals[0] for name, process in processes.items()}
    finally:
        for process in worker, scheduler:
            process.terminate()
            process.wait()
    rows = [Row(f"Processor time a block, {name}", f"{1000 * seconds:.1f} ms") for name, seconds in cost.items()]
    fed = cost["worker"] / max(cost["scheduler"], cost["client"])
    return [*rows, Row("Worker cores that one scheduler and client can keep busy", f"about {fed:.0f}")]

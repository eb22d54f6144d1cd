"""A hundred 12-megapixel photographs of a thick film, against the time that it takes only to decode them.

They are real where NAPARI_MALARIA_DATA names the labelled data, and simulated otherwise.
"""

import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
from PIL import Image

from benchmarks.measure import Row, seconds
from napari_malaria.learning.simulator import simulate_thick

PHOTOGRAPHS = 100


def photographs() -> list[bytes]:
    if data := os.environ.get("NAPARI_MALARIA_DATA"):
        paths = sorted(Path(data, "thick").glob("*/*/images/*")) + sorted(
            Path(data, "thick/unlabelled/images").iterdir()
        )
        return [path.read_bytes() for path in paths if min(Image.open(path).size) >= 3000]
    films = (simulate_thick(4032, 3024, diameter=100, seed=seed) for seed in range(4))
    return [cv2.imencode(".jpg", film.image[..., ::-1])[1].tobytes() for film in films]


def run(scratch: Path) -> list[Row]:
    (folder := scratch / "fields").mkdir()
    for number, photograph in enumerate(islice(cycle(photographs()), PHOTOGRAPHS)):
        (folder / f"{number}.jpg").write_bytes(photograph + bytes(number))  # or copies would be known as such
    start = time.process_time()
    for path in folder.iterdir():
        cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    decoding, before = time.process_time() - start, os.times()
    command = [sys.executable, "-m", "napari_malaria", "analyze", str(folder), "--out", str(scratch / "results")]
    wall = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    used = sum(os.times()[2:4]) - sum(before[2:4])
    what = f"`analyze`, {PHOTOGRAPHS} thick-film photographs of 12 megapixels"
    return [Row(what, f"{wall:.0f} s; {used:.0f} s of processor time", f"decoding alone: {decoding:.0f} s of it")]

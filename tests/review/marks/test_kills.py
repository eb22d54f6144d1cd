"""A reader's process is killed at random moments, and every decision that it had acknowledged is still there."""

import subprocess
import sys

import numpy as np
import pytest

from napari_malaria.review.store import MarkStore

KILLS = 100
# One interpreter forks all the victims, so that the imports are paid for once.
EXECUTIONER = """
import itertools, os, random, signal, sys, time
from pathlib import Path
from napari_malaria.cells import Label
from napari_malaria.review.marks import Mark
from napari_malaria.review.store import MarkStore

def mark_for_ever(path, life, told):
    store = MarkStore(path, "A")
    for step in itertools.count():
        store.change("Pair", [Mark(step, life, Label.RING, id=f"{life}-{step}-{half}") for half in "ab"])
        os.write(told, f"{life}-{step}\\n".encode())

random.seed(1)
for life in range(int(sys.argv[2])):
    heard, told = os.pipe()
    if not (child := os.fork()):
        mark_for_ever(Path(sys.argv[1], f"{life // 10}.sqlite"), life, told)
    os.close(told)
    with open(heard) as acknowledged:
        first = acknowledged.readline() if life % 10 else ""  # each file's first life may die while making it
        time.sleep(random.uniform(0, 0.015))
        os.kill(child, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
        print(first + acknowledged.read(), end="", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_no_acknowledged_decision_is_lost_or_torn(tmp_path):
    command = [sys.executable, "-c", EXECUTIONER, tmp_path, str(KILLS)]
    acknowledged = subprocess.run(command, capture_output=True, text=True, check=True, timeout=600).stdout.split()
    for spare in tmp_path.glob("*.spare*"):  # the file itself must hold them
        spare.unlink()
    kept = {mark for path in tmp_path.glob("*.sqlite") for mark in MarkStore(path, "A").marks}
    assert len(acknowledged) >= 0.9 * KILLS
    assert {f"{step}-{half}" for step in acknowledged for half in "ab"} <= kept
    assert set(np.unique([mark[:-2] for mark in kept], return_counts=True)[1]) == {2}
    assert not list(tmp_path.glob("*damaged*"))

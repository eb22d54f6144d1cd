import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(sys.platform != "win32" or not find_spec("PyQt5"), reason="a fault of PyQt5's wheel for Windows")
@pytest.mark.parametrize("first", ["PyQt5.QtWidgets, napari_malaria", "napari_malaria, PyQt5.QtWidgets"])
def test_the_networks_libraries_load_beside_pyqt5(first):
    script = f"import {first}, napari_malaria.methods.runtime, torch; assert torch.ones(3).sum() == 3"
    done = subprocess.run([sys.executable, "-c", script], input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr

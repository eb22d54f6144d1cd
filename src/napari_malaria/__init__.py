"""Find, confirm and count malaria parasites on blood films."""

import os
import sys

import lazy_loader

__version__ = "0.2.0.dev0"

# ONNX Runtime reports its use to its makers unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if sys.platform == "win32":
    from napari_malaria.windows_runtime import load_new_runtime

    load_new_runtime()

# The public names are in __init__.pyi. They are imported on first use, so that napari's start and `--help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

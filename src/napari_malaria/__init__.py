"""Find, confirm and count malaria parasites on thin blood films."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# ONNX Runtime reports its use to its makers unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that napari's start and `--help` pay nothing for them.
_HOMES = {
    "InputError": "errors",
    "Region": "geometry",
    "analyze": "analysis.run",
    "classify": "analysis.classify",
    "interpolate": "learning.interpolation",
    "open_review": "cases.open_review",
    "open_slide": "slides",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

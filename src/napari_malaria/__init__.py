"""Find, confirm and count malaria parasites on thin blood films."""

from importlib import import_module
from typing import Any

# Imported on first use, so that napari's start and `--help` pay nothing for them.
_HOMES = {
    "InputError": "errors",
    "Region": "geometry",
    "analyze": "analysis.run",
    "interpolate": "learning.interpolation",
    "open_slide": "slides",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("napari-malaria")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

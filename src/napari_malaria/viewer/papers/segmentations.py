"""The segmentations whose cells LeNet-5 can judge."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from napari.layers import Labels

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Cells
from napari_malaria.cells.masks import cells_of_mask
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.progress import Progress
from napari_malaria.viewer.overlays import OVERLAY
from napari_malaria.viewer.papers.form import Chosen
from napari_malaria.viewer.session import Session

OTSU, UNET, ANALYSED = "Otsu", "U-Net", "The Analyse dock"
LAYER = "Layer: "
MOST_MASK_PIXELS = 100_000_000

Finder = Callable[[Region | None, float, Progress], Analysis]


def segmentations(session: Session) -> list[str]:
    masks = [layer for layer in session.viewer.layers if isinstance(layer, Labels) and OVERLAY not in layer.metadata]
    return [OTSU, UNET, ANALYSED, *(LAYER + layer.name for layer in masks)]


def segmentation(session: Session, name: str) -> Finder:
    """Reads what it needs of the window now, and gives a function for a job to call."""
    slide, analysis = session.slide, session.analysis
    assert slide is not None
    if name == UNET:
        method = session.shared(Chosen).unet_hue.value
        return lambda region, diameter, progress: analyze(
            slide, method=method, cell_diameter=diameter, region=region, progress=progress
        )
    if name == ANALYSED:
        if analysis is None:
            raise InputError("There are no cells yet: press Analyse in the Analyse dock first.")
        return lambda region, diameter, progress: _within(analysis, region)

    cells, names = _mask_cells(session, name.removeprefix(LAYER)), tuple(slide.names)
    whole = Region.box(*slide.pictures[session.image].box, session.image) if len(names) > 1 else None
    return lambda region, diameter, progress: _within(
        Analysis(cells(), names, "mask", "", diameter, region=whole), region
    )


def _within(analysis: Analysis, region: Region | None) -> Analysis:
    if region is None:
        return analysis
    cells = analysis.cells
    inside = (cells.image == region.image) & region.contains(cells.x, cells.y)
    return replace(analysis, cells=cells[inside], region=region)


def _mask_cells(session: Session, name: str) -> Callable[[], Cells]:
    from skimage.measure import label as numbered

    if name not in session.viewer.layers:
        raise InputError(f"{name}: there is no such layer any more")
    layer, image = session.viewer.layers[name], session.image
    if layer.multiscale or layer.ndim != 2 or layer.data.size > MOST_MASK_PIXELS:
        raise InputError(f"{name}: only a flat mask of up to {MOST_MASK_PIXELS // 10**6} megapixels can be judged")
    mask = layer.data
    corners = [layer.data_to_world(corner) for corner in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5))]
    origin, right, down = session.view.to_slide(corners)
    scale = (right - origin)[0]
    if not (scale > 0 and np.allclose([right - origin, down - origin], scale * np.eye(2), atol=scale / 1000)):
        raise InputError(f"{name}: this mask is turned or stretched against the slide")

    def cells() -> Cells:
        found = cells_of_mask(numbered(np.asarray(mask), connectivity=1))[0].transformed(scale, *origin)
        return replace(found, image=np.full_like(found.image, image))

    return cells

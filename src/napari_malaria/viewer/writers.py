"""The napari writers: points and shapes as marks, and labels or an image as a tiled TIFF or DeepZoom.

Each takes any layer of its kind. The manifest lists two kinds for each, which ranks them after napari's own writers,
so that they take over no suffix and no default.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import tifffile

from napari_malaria.analysis.layer_data import CHUNK, LayerData
from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.marks import Anchors, Area, Item, Mark, Purpose, shape_of
from napari_malaria.review.merged import USUAL_DIAMETER_PX
from napari_malaria.slides import slide_from_array
from napari_malaria.slides.writing import write_deepzoom
from napari_malaria.viewer.layers.data_layers import SOURCE, LayerSource
from napari_malaria.viewer.layers.points import label_codes
from napari_malaria.viewer.layers.regions import vertices_of

NOT_REVIEWED = "The machine's call, not reviewed"


def write_marks(path: str, layers: list[LayerData]) -> list[str]:
    """What the layers hold now, in the format that the suffix names."""
    sources = [options["metadata"][SOURCE]() for _, options, _ in layers if SOURCE in options["metadata"]]
    if any(options["ndim"] != 2 for _, options, _ in layers):
        raise InputError(f"{path}: marks are saved from layers with two axes. Save a stack as napari's own CSV")
    source = next(filter(None, sources), None) or _source_around(layers, Path(path).stem)
    items: list[Item] = []
    for data, options, kind in layers:
        items += _marks(data, options["features"], source) if kind == "points" else _areas(data, options, source)
    export_items(Path(path), source.slide, items, source.diameter)
    return [path]


def _source_around(layers: list[LayerData], name: str) -> LayerSource:
    """For layers that lie on no slide that we know: a blank one that holds them."""
    corners = np.concatenate([np.ones((1, 2)), *(np.vstack(data) for data, _, _ in layers if len(data))])
    height, width = np.ceil(corners.max(axis=0) + USUAL_DIAMETER_PX).astype(int)
    return LayerSource(
        slide_from_array(np.broadcast_to(np.uint8(255), (height, width, 3)), name), 0, "", USUAL_DIAMETER_PX
    )


def _marks(positions: np.ndarray, features: Any, source: LayerSource) -> Iterator[Mark]:
    count, anchor = len(positions), Anchors(source.slide).anchor(source.image)
    labels = label_codes(features["label"]) if "label" in features else np.zeros(count, int)
    scores = features["score"].to_numpy(float).round(4) if "score" in features else np.full(count, np.nan)
    # A score with no word of a review is a machine's.
    reviewed = features["reviewed"].to_numpy(bool) if "reviewed" in features else np.isnan(scores)
    for (y, x), label, score, by_reader in zip(
        (positions + 0.5).round(2).tolist(), labels, scores, reviewed, strict=True
    ):
        reader, note = (source.reader, "") if by_reader else ("", NOT_REVIEWED)
        known = float(score) if 0 <= score <= 1 else None
        yield Mark(x, y, Label(label or Label.UNSURE), score=known, reader=reader, note=note, **anchor)


def _areas(shapes: list[np.ndarray], options: dict[str, Any], source: LayerSource) -> Iterator[Area]:
    purposes = options["features"].get("purpose", [Purpose.NOTE] * len(shapes))
    for shape, kind, purpose in zip(shapes, options["shape_type"], purposes, strict=False):
        if kind in ("line", "path"):
            raise InputError(f"{options['name']}: a line has no area, and can't be saved as a region")
        outline = shape_of(shapely.Polygon(vertices_of(shape, kind)))
        purpose = Purpose(purpose) if purpose in set(Purpose) else Purpose.NOTE
        yield Area(outline, purpose, reader=source.reader, **Anchors(source.slide).anchor(source.image))


def write_tiles(path: str, layers: list[LayerData]) -> list[str]:
    """At full resolution and tile by tile, so that a whole slide is never in memory."""
    if len(layers) != 1:
        raise InputError(f"{path}: this type of file holds one layer")
    data, options, _ = layers[0]
    write = _write_deepzoom if path.lower().endswith(".dzi") else _write_tiff
    write(Path(path), data[0] if options["multiscale"] else data, options)
    return [path]


def _write_tiff(path: Path, pixels: Any, options: dict[str, Any]) -> None:
    rgb = bool(options.get("rgb"))
    *planes, height, width = pixels.shape[: pixels.ndim - rgb]
    tile = min(CHUNK, -(-max(height, width) // 16) * 16)

    def tiles() -> Iterator[np.ndarray]:
        for plane in np.ndindex(*planes):
            for top in range(0, height, tile):
                for left in range(0, width, tile):
                    yield np.asarray(pixels[(*plane, slice(top, top + tile), slice(left, left + tile))])

    with replacing(path) as scratch:
        tifffile.imwrite(
            scratch,
            tiles(),
            shape=pixels.shape,
            dtype=pixels.dtype,
            tile=(tile, tile),
            photometric="rgb" if rgb else "minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            bigtiff=True,
            buffersize=2**25,
        )


def _write_deepzoom(path: Path, pixels: Any, options: dict[str, Any]) -> None:
    if not options.get("rgb") or pixels.ndim != 3:
        raise InputError(f"{path}: only one RGB picture can be saved as DeepZoom")
    known = options["metadata"]
    slide, image = (known["slide"], known["image"]) if "slide" in known else (slide_from_array(pixels), 0)
    write_deepzoom(slide.pictures[image], path)

"""Which format a file is in."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from shapely.errors import ShapelyError

from napari_malaria.errors import InputError
from napari_malaria.files import read_whole
from napari_malaria.review.exchange.annotations import Annotation, within_limit
from napari_malaria.review.exchange.csv_format import read_table, write_table
from napari_malaria.review.exchange.json_formats import (
    read_bbbc041,
    read_coco,
    read_geojson,
    read_labelme,
    write_coco,
    write_geojson,
)
from napari_malaria.review.exchange.xml_formats import read_xml
from napari_malaria.review.marks import Item
from napari_malaria.slides import Slide

IMPORTED = (".csv", ".tsv", ".txt", ".geojson", ".json", ".xml")
WRITERS = {".csv": write_table, ".geojson": write_geojson, ".json": write_coco}


def read_drawings(path: Path, slide: Slide) -> list[Annotation]:
    try:
        with np.errstate(all="ignore"):  # coordinates that are no numbers are named later, with their place
            return within_limit(path, _drawings(path, slide))
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be annotations") from None
    except MemoryError:
        raise InputError(f"{path}: too large to read in this computer's memory") from None
    except KeyError as error:
        raise InputError(f"{path}: an annotation lacks its {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, ShapelyError) as error:
        raise InputError(f"{path}: not annotations that can be read ({str(error)[:200]})") from error


def _drawings(path: Path, slide: Slide) -> Iterable[Annotation]:
    suffix = path.suffix.lower()
    if suffix not in IMPORTED:
        raise InputError(f"{path}: marks are imported from {', '.join(IMPORTED)} files")
    if suffix == ".xml":
        return read_xml(path)
    if not suffix.endswith("json"):
        return read_table(path)
    document = _parsed(read_whole(path))
    if isinstance(document, dict) and "annotations" in document:
        return read_coco(path, document)
    if isinstance(document, dict) and "shapes" in document:
        return read_labelme(path, document)
    if isinstance(document, list) and document and "objects" in document[0]:
        return read_bbbc041(path, document)
    return read_geojson(path, document, slide)


def _parsed(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # Python's own parser is slow, but also reads NaN and UTF-16, which programs write
        return json.loads(data)


def write_items(path: Path, slide: Slide, items: Sequence[tuple[int, Item]], diameter: float) -> None:
    """Each item comes with the number of its picture."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: marks are exported as .csv, .geojson (QuPath) or .json (COCO)")
    WRITERS[path.suffix.lower()](path, slide, items, diameter)

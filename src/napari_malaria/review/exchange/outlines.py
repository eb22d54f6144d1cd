"""Outlines between GeoJSON, well-known text and shapely, many at a time: one by one takes ten times as long."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import mapping, shape

from napari_malaria.errors import InputError
from napari_malaria.review.marks import FARTHEST_PX, Area, Item, shape_of

NO_NUMBER = f"a coordinate is not a number, or is beyond {FARTHEST_PX:,} pixels"
Where = Callable[[int], str]  # names the entry of that number, for messages


def from_geojson(entries: Sequence[dict[str, Any]], where: Where) -> np.ndarray:
    geometries = np.full(len(entries), None)
    points = [at for at, entry in enumerate(entries) if entry.get("type") == "Point"]
    rings = [at for at, entry in enumerate(entries) if entry.get("type") == "Polygon"]
    try:
        if points:
            geometries[points] = shapely.points(_pairs([entries[at]["coordinates"] for at in points]))
        if rings := [at for at in rings if len(entries[at]["coordinates"]) == 1 and entries[at]["coordinates"][0]]:
            vertices = [entries[at]["coordinates"][0] for at in rings]
            owners = np.repeat(np.arange(len(rings)), list(map(len, vertices)))
            outlines = shapely.linearrings(_pairs(list(chain.from_iterable(vertices))), indices=owners)
            geometries[rings] = shapely.polygons(outlines)
    except ValueError, TypeError, KeyError, OverflowError, ShapelyError:
        pass  # each is then read alone, which finds the one at fault
    for at in np.flatnonzero(shapely.is_missing(geometries)).tolist():
        try:
            geometries[at] = shape(entries[at])
        except (TypeError, OverflowError) as error:
            raise InputError(f"{where(at)}: {NO_NUMBER}") from error
        except (ValueError, KeyError, IndexError, AttributeError, ShapelyError) as error:
            raise InputError(f"{where(at)}: its geometry is incomplete, or a coordinate is not a number") from error
    return geometries


def _pairs(points: list[Sequence[float]]) -> np.ndarray:
    if set(map(len, points)) != {2}:
        raise ValueError("not all are pairs")
    return np.fromiter(chain.from_iterable(points), float, 2 * len(points)).reshape(-1, 2)


def to_geojson(geometries: np.ndarray) -> list[dict[str, Any]]:
    """With the coordinates as arrays."""
    is_ring = (shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(geometries)
    is_ring &= shapely.get_num_interior_rings(geometries) == 0
    ends = np.r_[0, shapely.get_num_coordinates(geometries).cumsum()].tolist()
    points = shapely.get_coordinates(geometries)

    def entry(geometry: shapely.Geometry, ring: bool, start: int, end: int) -> dict[str, Any]:
        if ring:
            return {"type": "Polygon", "coordinates": [points[start:end]]}
        return {"type": "Point", "coordinates": points[start]} if end - start == 1 else mapping(geometry)

    return list(map(entry, geometries, is_ring.tolist(), ends[:-1], ends[1:], strict=True))


def flat_rings(outlines: np.ndarray) -> list[list[np.ndarray]]:
    """COCO's form of each outline: x and y in turn for each of its parts, without holes or the closing vertex."""
    parts, owners = shapely.get_parts(outlines, return_index=True)
    rings = shapely.get_exterior_ring(parts)
    ends = np.r_[0, 2 * shapely.get_num_coordinates(rings).cumsum()].tolist()
    numbers = shapely.get_coordinates(rings).round(2).ravel()
    flat: list[list[np.ndarray]] = [[] for _ in outlines]
    for owner, (start, end) in zip(owners.tolist(), pairwise(ends), strict=True):
        if end > start:
            flat[owner].append(numbers[start : end - 2])
    return flat


def geometries_of(items: Sequence[Item]) -> np.ndarray:
    """Each item's outline, or the point of a mark that has none."""
    geometries = shapely.from_wkt(np.array([item.shape or None for item in items], object), on_invalid="ignore")
    bare = np.flatnonzero(shapely.is_missing(geometries))
    centres = [(0, 0) if isinstance(item := items[at], Area) else (item.x, item.y) for at in bare.tolist()]
    geometries[bare] = shapely.points(np.reshape(centres, (-1, 2)))
    return geometries


def moved(geometries: np.ndarray, dx: float, dy: float) -> np.ndarray:
    return shapely.transform(geometries, lambda points: np.add(points, (dx, dy)).round(2)) if dx or dy else geometries


def shapes_of(geometries: np.ndarray, where: Where) -> list[str]:
    """`shape_of` each polygon, and "" for whatever else there is."""
    shapes = np.full(len(geometries), "", object)
    polygons = np.flatnonzero(shapely.get_dimensions(geometries) == 2)
    points = shapely.get_coordinates(rounded := geometries[polygons])
    if not np.array_equal(points, points := points.round(2)):
        rounded = shapely.set_coordinates(rounded, points)
    is_sound = shapely.is_valid(rounded) & (shapely.area(rounded) > 0)
    shapes[polygons[is_sound]] = shapely.to_wkt(shapely.normalize(rounded[is_sound]), 2, output_dimension=2)
    for at in polygons[~is_sound]:
        try:
            shapes[at] = shape_of(shapely.force_2d(geometries[at]))
        except InputError as error:
            raise InputError(f"{where(at)}: {error}") from error
    return shapes.tolist()

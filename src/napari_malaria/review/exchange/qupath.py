"""Marks as QuPath's GeoJSON. QuPath crops a slide to its scanned area, and measures from that area's corner."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import mapping, shape

from napari_malaria.cells.colours import COLOURS
from napari_malaria.review.exchange.drawing import Drawing, class_of, details_of, read_details, score_of, text_of
from napari_malaria.review.exchange.files import within_limit, write_json
from napari_malaria.review.marks import AREA_COLOURS, Area, Item, geometry_of
from napari_malaria.slides import Slide


def read_geojson(path: Path, document: Any, slide: Slide) -> Iterator[Drawing]:
    features = within_limit(path, document.get("features", [document]) if isinstance(document, dict) else document)
    for number, feature in enumerate(features, 1):
        properties = feature.get("properties") or {}
        features += properties.get("childObjects") or []
        if not feature["geometry"] or properties.get("objectType") == "root":
            continue
        geometry = _moved(shape(feature["geometry"]), *_origin(slide))
        name, metadata = text_of(properties.get("name")), properties.get("metadata") or {}
        feature_id = text_of(feature.get("id"))
        for part in geometry.geoms if geometry.geom_type == "MultiPoint" else [geometry]:
            yield Drawing(
                f"{path}, object {number}",
                part,
                _class_name(properties) or name,
                image=text_of(metadata.get("image")),
                note=name,
                id="" if feature_id.endswith("Object") else feature_id,  # QuPath 0.2 put the object's type there
                score=_score(properties.get("measurements") or {}),
                **read_details(metadata),
            )


def _class_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification") or properties.get("label") or ""
    if isinstance(classification, dict):
        return text_of(classification.get("name") or ": ".join(classification.get("names", ())))
    return text_of(classification)


def _score(measurements: dict[str, Any] | list[dict[str, Any]]) -> float | None:
    if isinstance(measurements, list):  # before QuPath 0.4
        measurements = {entry["name"]: entry.get("value") for entry in measurements}
    return score_of(measurements.get("score"))


def write_geojson(path: Path, slide: Slide, items: Sequence[tuple[int, Item]], diameter: float) -> None:
    names, (left, top) = slide.names, _origin(slide)
    features = []
    for image, item in items:
        if isinstance(item, Area):
            geometry, colour = geometry_of(item.shape), AREA_COLOURS[item.purpose]
        else:
            geometry, colour = geometry_of(item.shape) or shapely.Point(item.x, item.y), COLOURS[item.label]
        properties: dict[str, Any] = {
            "objectType": "annotation",
            "classification": {"name": class_of(item), "color": list(colour)},
            "metadata": {**details_of(item), "image": names[image]},
        }
        if item.note:
            properties["name"] = item.note
        if not isinstance(item, Area) and item.score is not None:
            properties["measurements"] = {"score": item.score}
        outline = mapping(_moved(geometry, -left, -top))
        features.append({"type": "Feature", "id": item.id, "geometry": outline, "properties": properties})
    write_json(path, {"type": "FeatureCollection", "features": features})


def _origin(slide: Slide) -> tuple[int, int]:
    return (0, 0) if slide.is_folder else slide.pictures[0].bounds[:2]


def _moved(geometry: shapely.Geometry, dx: int, dy: int) -> shapely.Geometry:
    return shapely.transform(geometry, lambda points: (points + (dx, dy)).round(2))  # noqa: RUF005

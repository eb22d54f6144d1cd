"""Marks as JSON: QuPath's GeoJSON, COCO and BBBC041."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import mapping, shape

from napari_malaria.cells import Label
from napari_malaria.cells.labels import COLOURS
from napari_malaria.review.exchange.annotations import (
    Annotation,
    class_of,
    details_of,
    read_details,
    score_of,
    text_of,
    within_limit,
    write_json,
)
from napari_malaria.review.marks import AREA_COLOURS, Area, Item, geometry_of
from napari_malaria.slides import Slide


def read_geojson(path: Path, document: Any, slide: Slide) -> Iterator[Annotation]:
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
            yield Annotation(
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


def read_bbbc041(path: Path, entries: list[dict[str, Any]]) -> Iterator[Annotation]:
    for entry in entries:
        image = text_of(entry["image"]["pathname"])
        for number, cell in enumerate(entry["objects"], 1):
            low, high = cell["bounding_box"]["minimum"], cell["bounding_box"]["maximum"]
            box = shapely.box(low["c"], low["r"], high["c"], high["r"])
            yield Annotation(f"{path}, object {number} of {image}", box, text_of(cell["category"]), image)


def read_coco(path: Path, document: dict[str, Any]) -> Iterator[Annotation]:
    images = {image["id"]: text_of(image["file_name"]) for image in document["images"]}
    categories = {category["id"]: text_of(category["name"]) for category in document["categories"]}
    for number, entry in enumerate(within_limit(path, [*document["annotations"], *document.get("regions", ())]), 1):
        ours = entry.get("napari_malaria") or {}
        x, y, width, height = entry["bbox"]
        yield Annotation(
            f"{path}, annotation {number}",
            shape(ours["geometry"]) if ours else shapely.box(x, y, x + width, y + height),
            categories[entry["category_id"]] if "category_id" in entry else text_of(ours["class"]),
            images[entry["image_id"]],
            note=text_of(ours.get("note")),
            id=text_of(ours.get("id")),
            score=score_of(ours.get("score")),
            **read_details(ours),
        )


def write_coco(path: Path, slide: Slide, items: Sequence[tuple[int, Item]], diameter: float) -> None:
    """A bare point gets a box of the cell `diameter`. Regions are no objects to learn, so they have a list apart."""
    categories = {label.key: int(label) for label in Label}
    annotations: list[dict[str, Any]] = []
    regions = []
    for image, item in items:
        geometry = outline = geometry_of(item.shape)
        if not outline and not isinstance(item, Area):
            geometry = shapely.Point(item.x, item.y)
            outline = geometry.buffer(diameter / 2, quad_segs=4)
        picture = shapely.box(*slide.pictures[image].box)
        outline = outline if picture.contains(outline) else outline & picture or outline
        x0, y0, x1, y1 = outline.bounds
        ours = {**details_of(item), "id": item.id, "note": item.note, "geometry": mapping(geometry)}
        entry = {"image_id": image + 1, "bbox": [round(side, 2) for side in (x0, y0, x1 - x0, y1 - y0)]}
        if isinstance(item, Area):
            regions.append({**entry, "napari_malaria": {**ours, "class": class_of(item)}})
            continue
        rings = shapely.get_exterior_ring(shapely.get_parts(outline))
        annotations.append(
            {
                "id": len(annotations) + 1,
                **entry,
                "category_id": categories.setdefault(class_of(item), len(categories) + 1),
                "segmentation": [
                    shapely.get_coordinates(ring)[:-1].round(2).ravel().tolist() for ring in rings if ring
                ],
                "area": round(outline.area, 2),
                "iscrowd": 0,
                "napari_malaria": {**ours, "score": item.score},
            }
        )
    images = [
        {"id": image + 1, "file_name": picture.name, "width": picture.box.width, "height": picture.box.height}
        for image in sorted({image for image, _ in items} if slide.is_folder else {0})
        for picture in [slide.pictures[image]]
    ]
    write_json(
        path,
        {
            "info": {"description": f"Marks on {slide.name}"},
            "licenses": [],
            "images": images,
            "categories": [{"id": number, "name": name} for name, number in categories.items()],
            "annotations": annotations,
            "regions": regions,
        },
    )

"""Marks as JSON: QuPath's GeoJSON, COCO, LabelMe and BBBC041."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_malaria.cells import Label
from napari_malaria.cells.labels import COLOURS
from napari_malaria.review.exchange.annotations import (
    Annotation,
    Turn,
    batches,
    class_of,
    details_of,
    polygon_through,
    read_details,
    score_of,
    size_of,
    text_of,
    within_limit,
    write_json,
)
from napari_malaria.review.exchange.frames import Frame
from napari_malaria.review.exchange.outlines import flat_rings, from_geojson, geometries_of, moved, to_geojson
from napari_malaria.review.marks import AREA_COLOURS, Area, Item
from napari_malaria.slides import Slide

OURS = "napari_malaria"  # our key in COCO's entries. What it holds is in the stored pixels.
Numbered = Sequence[tuple[int, Item]]  # each item with the number of its picture
DISC = shapely.get_coordinates(shapely.Point(0, 0).buffer(0.5, quad_segs=4))


def read_geojson(path: Path, document: Any, slide: Slide) -> Iterator[Annotation]:
    features = within_limit(path, document.get("features", [document]) if isinstance(document, dict) else document)
    drawn, file = [], str(path)
    for number, feature in enumerate(features, 1):
        properties = feature.get("properties") or {}
        features += properties.get("childObjects") or ()
        if feature["geometry"] and properties.get("objectType") != "root":
            drawn.append((f"{file}, object {number}", feature, properties))
    geometries = from_geojson([feature["geometry"] for _, feature, _ in drawn], lambda at: drawn[at][0])
    origin = (0, 0) if _is_unshifted(geometries, [each[2] for each in drawn[:100]]) else _origin(slide)
    for (where, feature, properties), geometry in zip(drawn, moved(geometries, *origin), strict=True):
        name, metadata = text_of(properties.get("name")), properties.get("metadata") or {}
        feature_id = text_of(feature.get("id"))
        yield Annotation(
            where,
            geometry,
            _class_name(properties) or name,
            text_of(metadata.get("image")),
            name,
            "" if feature_id.endswith("Object") else feature_id,  # QuPath 0.2 put the object's type there
            _score(properties.get("measurements") or {}),
            *read_details(metadata),
        )


def _is_unshifted(geometries: np.ndarray, properties: list[dict[str, Any]]) -> bool:
    """Whether our own marks lie at their stored centres, as they do in the first release's exports of sparse TIFFs."""
    centres = [read_details(each.get("metadata") or {})[2] for each in properties]
    near = [geometry.distance(shapely.Point(at)) < 1 for geometry, at in zip(geometries, centres, strict=False) if at]
    return 2 * sum(near) > len(near)


def _class_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification") or properties.get("label") or ""
    if isinstance(classification, dict):
        return text_of(classification.get("name") or ": ".join(classification.get("names", ())))
    return text_of(classification)


def _score(measurements: dict[str, Any] | list[dict[str, Any]]) -> float | None:
    if isinstance(measurements, list):  # before QuPath 0.4
        measurements = {entry["name"]: entry.get("value") for entry in measurements}
    return score_of(measurements.get("score"))


def write_geojson(path: Path, slide: Slide, items: Numbered, diameter: float) -> None:
    names, (left, top) = list(map(text_of, slide.names)), _origin(slide)

    def feature(image: int, item: Item, outline: dict[str, Any]) -> dict[str, Any]:
        colour = AREA_COLOURS[item.purpose] if isinstance(item, Area) else COLOURS[item.label]
        properties: dict[str, Any] = {
            "objectType": "annotation",
            "classification": {"name": class_of(item), "color": colour},
            "metadata": details_of(item) | {"image": names[image]},
        }
        if item.note:
            properties["name"] = item.note
        if not isinstance(item, Area) and item.score is not None:
            properties["measurements"] = {"score": item.score}
        return {"type": "Feature", "id": item.id, "geometry": outline, "properties": properties}

    def features(batch: Numbered) -> list[dict[str, Any]]:
        images, marks = zip(*batch, strict=True)
        return list(map(feature, images, marks, to_geojson(moved(geometries_of(marks), -left, -top)), strict=True))

    write_json(path, {"type": "FeatureCollection", "features": map(features, batches(items))})


def _origin(slide: Slide) -> tuple[int, int]:
    return (0, 0) if slide.is_folder else slide.pictures[0].qupath_origin


def read_bbbc041(path: Path, entries: list[dict[str, Any]]) -> Iterator[Annotation]:
    for entry in entries:
        image, stated = text_of(entry["image"]["pathname"]), entry["image"].get("shape") or {}
        size = size_of(stated.get("c"), stated.get("r"))
        for number, cell in enumerate(entry["objects"], 1):
            low, high = cell["bounding_box"]["minimum"], cell["bounding_box"]["maximum"]
            box, where = shapely.box(low["c"], low["r"], high["c"], high["r"]), f"{path}, object {number} of {image}"
            yield Annotation(where, box, text_of(cell["category"]), image, size=size, turn=None)


def read_labelme(path: Path, document: dict[str, Any]) -> Iterator[Annotation]:
    image, size = text_of(document.get("imagePath")), size_of(document.get("imageWidth"), document.get("imageHeight"))
    for number, entry in enumerate(within_limit(path, document["shapes"]), 1):
        points, kind = np.array(entry["points"], float).tolist(), entry.get("shape_type")
        if kind in ("rectangle", "mask", "points"):
            geometry = shapely.MultiPoint(points) if kind == "points" else shapely.MultiPoint(points).envelope
        elif kind == "circle":  # its centre, and a point on its edge
            geometry = shapely.Polygon(DISC * 2 * math.dist(*points) + points[0])
        else:
            geometry = shapely.LineString() if kind in ("line", "linestrip") else polygon_through(points)
        label, note = text_of(entry["label"]), text_of(entry.get("description"))
        yield Annotation(f"{path}, shape {number}", geometry, label, image, note, size=size, turn=Turn.UPRIGHT)


def read_coco(path: Path, document: dict[str, Any]) -> Iterator[Annotation]:
    images = {image["id"]: _coco_image(image) for image in document["images"]}
    categories = {category["id"]: text_of(category["name"]) for category in document["categories"]}
    entries, file = within_limit(path, [*document["annotations"], *document.get("regions", ())]), str(path)

    def where(at: int) -> str:
        return f"{file}, annotation {at + 1}"

    def outline(entry: dict[str, Any]) -> dict[str, Any]:
        if entry.get(OURS):
            return entry[OURS]["geometry"]
        x, y, width, height = (side if isinstance(side, int | float) else math.nan for side in entry["bbox"])
        corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
        return {"type": "Polygon", "coordinates": [corners]}

    for at, (entry, geometry) in enumerate(zip(entries, from_geojson(list(map(outline, entries)), where), strict=True)):
        ours, (name, size, stored_size) = entry.get(OURS) or {}, images[entry["image_id"]]
        reader, time, centre, is_region, original_class = read_details(ours)
        yield Annotation(
            where(at),
            geometry,
            categories[entry["category_id"]] if "category_id" in entry else text_of(ours["class"]),
            name,
            text_of(ours.get("note")),
            text_of(ours.get("id")),
            score_of(ours.get("score")),
            reader,
            time,
            centre,
            is_region or bool(entry.get("iscrowd")),
            original_class,
            stored_size if ours else size,
            Turn.STORED if ours else None,
        )


def _coco_image(image: dict[str, Any]) -> tuple[str, tuple[float, float] | None, tuple[float, float] | None]:
    """Its name, the size that boxes refer to, and the size that our own key refers to."""
    size, stored = (size_of(each.get("width"), each.get("height")) for each in (image, image.get(OURS, image)))
    return text_of(image["file_name"]), size, stored


def write_coco(path: Path, slide: Slide, items: Numbered, diameter: float) -> None:
    """Boxes fit each photograph turned upright, as COCO's tools show it. A bare point gets the cell `diameter`.

    Regions are no objects to learn, so they have a list apart.
    """
    categories = {label.key: int(label) for label in Label}
    for name in dict.fromkeys(class_of(item) for _, item in items if item.class_name and not isinstance(item, Area)):
        categories.setdefault(name, len(categories) + 1)
    pictures = {at: slide.pictures[at] for at in sorted({at for at, _ in items} if slide.is_folder else {0})}
    frames = {at: Frame.of(picture.box, picture.orientation) for at, picture in pictures.items()}
    numbers = iter(range(1, len(items) + 1))

    def entries(batch: Numbered) -> list[dict[str, Any]]:
        images = np.array([image for image, _ in batch])
        geometries = geometries_of([item for _, item in batch])
        outlines, bare = geometries.copy(), shapely.get_dimensions(geometries) == 0
        outlines[bare] = shapely.polygons(shapely.get_coordinates(geometries[bare])[:, None] + DISC * diameter)
        for image in np.unique(images).tolist():
            box = pictures[image].box
            outlines[images == image] = frames[image].from_stored(_within(outlines[images == image], box), box)
        boxes = shapely.bounds(outlines)
        boxes[:, 2:] -= boxes[:, :2]
        measures = boxes.round(2).tolist(), shapely.area(outlines).round(2).tolist(), flat_rings(outlines)
        return list(map(entry, batch, to_geojson(geometries), *measures, strict=True))

    def entry(numbered: tuple[int, Item], geometry: object, box: object, area: float, rings: object) -> dict[str, Any]:
        image, item = numbered
        ours = details_of(item) | {"id": item.id, "note": item.note, "geometry": geometry}
        if isinstance(item, Area):
            return {"image_id": image + 1, "bbox": box, OURS: ours | {"class": class_of(item)}}
        ours["score"] = item.score
        return {
            "id": next(numbers),
            "image_id": image + 1,
            "bbox": box,
            "category_id": categories[class_of(item)],
            "segmentation": rings,
            "area": area,
            "iscrowd": 0,
            OURS: ours,
        }

    def image_entry(at: int) -> dict[str, Any]:
        picture, frame = pictures[at], frames[at]
        shown = {"id": at + 1, "file_name": text_of(picture.name), "width": frame.width, "height": frame.height}
        stored = {OURS: {"width": picture.box.width, "height": picture.box.height}}
        return shown if picture.orientation == 1 else shown | stored

    write_json(
        path,
        {
            "info": {"description": f"Marks on {text_of(slide.name)}"},
            "licenses": [],
            "images": list(map(image_entry, pictures)),
            "categories": [{"id": number, "name": name} for name, number in categories.items()],
            "annotations": map(entries, batches([each for each in items if not isinstance(each[1], Area)])),
            "regions": map(entries, batches([each for each in items if isinstance(each[1], Area)])),
        },
    )


def _within(outlines: np.ndarray, box: Sequence[int]) -> np.ndarray:
    """Cut at the picture's edge. One that lies wholly outside is left whole."""
    bounds = shapely.bounds(outlines)
    for at in np.flatnonzero((bounds[:, :2] < box[:2]).any(axis=1) | (bounds[:, 2:] > box[2:]).any(axis=1)):
        outlines[at] = outlines[at] & shapely.box(*box) or outlines[at]
    return outlines

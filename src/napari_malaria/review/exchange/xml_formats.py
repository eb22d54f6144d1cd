"""Annotations in the XML of ImageScope, ASAP and Pascal VOC."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import shapely
import shapely.affinity
from defusedxml import DefusedXmlException, ElementTree

from napari_malaria.errors import InputError
from napari_malaria.files import read_whole
from napari_malaria.review.exchange.annotations import Annotation, polygon_through, size_of
from napari_malaria.review.marks import Purpose

IMAGESCOPE_RECTANGLE, IMAGESCOPE_ELLIPSE, IMAGESCOPE_ARROW = "1", "2", "3"


def read_xml(path: Path) -> Iterator[Annotation]:
    try:
        root = ElementTree.fromstring(read_whole(path))
    except (ParseError, DefusedXmlException, LookupError) as error:
        raise InputError(f"{path}: not XML that can be read ({error})") from error
    readers = {"Annotations": _imagescope, "ASAP_Annotations": _asap, "annotation": _voc}
    if root.tag not in readers:
        raise InputError(f"{path}: not the XML of ImageScope, ASAP or Pascal VOC")
    return readers[root.tag](path, root)


def _number(text: str | None) -> float:
    """These programs write decimals as the computer's language does."""
    return float((text or "").replace(",", "."))


def _points(parent: Element, path: str) -> list[tuple[float, float]]:
    return [(_number(point.get("X")), _number(point.get("Y"))) for point in parent.iterfind(path)]


def _imagescope(path: Path, root: Element) -> Iterator[Annotation]:
    for layer in root.iterfind("Annotation"):
        for region in layer.iterfind("Regions/Region"):
            points, kind, text = _points(region, "Vertices/Vertex"), region.get("Type"), region.get("Text", "")
            geometry = polygon_through(points[:1] if kind == IMAGESCOPE_ARROW else points)  # the arrow's tip
            if len(points) == 2 and kind in (IMAGESCOPE_RECTANGLE, IMAGESCOPE_ELLIPSE):
                geometry = geometry.envelope
                if kind == IMAGESCOPE_ELLIPSE:
                    x0, y0, x1, y1 = geometry.bounds
                    geometry = shapely.affinity.scale(geometry.centroid.buffer(0.5), x1 - x0, y1 - y0)
            class_name = layer.get("Name") or text or f"Layer {layer.get('Id', '')}"
            if region.get("NegativeROA") == "1":
                class_name = Purpose.LEAVE_OUT
            yield Annotation(f"{path}, region {region.get('Id')}", geometry, class_name, note=text)


def _asap(path: Path, root: Element) -> Iterator[Annotation]:
    for number, annotation in enumerate(root.iterfind("Annotations/Annotation"), 1):
        points, name = _points(annotation, "Coordinates/Coordinate"), annotation.get("Name", "")
        name = "" if name.removeprefix("Annotation ").isdigit() else name  # ASAP's own numbering
        group = annotation.get("PartOfGroup", "None")
        for part in [[point] for point in points] if annotation.get("Type") == "PointSet" else [points]:
            where = f"{path}, annotation {number}"
            yield Annotation(where, polygon_through(part), name if group == "None" else group, note=name)


def _voc(path: Path, root: Element) -> Iterator[Annotation]:
    size = size_of(root.findtext("size/width"), root.findtext("size/height"))
    for number, thing in enumerate(root.iterfind("object"), 1):
        yield Annotation(
            f"{path}, object {number}",
            shapely.box(*(_number(thing.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax"))),
            thing.findtext("name", "").strip(),
            image=root.findtext("filename", "").strip(),
            note="difficult" if thing.findtext("difficult", "").strip() == "1" else "",
            size=size,
            turn=None,
        )

"""The published forms, ours and the default method, side by side on the labelled test data."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from skimage.morphology import skeletonize

from napari_malaria.analysis.classify import cutout_classifier
from napari_malaria.analysis.plan import estimate_diameter
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import INFECTED, Cells, is_infected
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import MALARIA_SOURCES, Field, labelled_fields
from napari_malaria.learning.markdown import markdown_table
from napari_malaria.learning.scoring import measures, outcomes
from napari_malaria.methods.method import Method, method_named
from napari_malaria.methods.papers.boundaries import SHIPPED_AS_PUBLISHED, Boundaries, Operator
from napari_malaria.methods.papers.lenet import SHIPPED
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.otsu import SQUARE
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.prefilter import Prefilter
from napari_malaria.methods.papers.steps import MASK_PX
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.progress import Progress, part_of, unwatched
from napari_malaria.slides import Slide, open_slide

GRID_PX = 48  # the cell diameter at which boundaries are compared
TOLERANCE = GRID_PX / 20
THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.6])  # of a picture's 99th percentile of strength
AS_PUBLISHED = "U-Net, as published"
HEALTHY = "chula"
MEASURES = {
    "cell_f1": "Cell F1",
    "infected_ap": "Infected AP",
    "infected_recall": "Infected recall",
    "infected_share_over_truth": "Parasitaemia over the labels'",
}


def thin_edges(response: np.ndarray, *, signed: bool) -> np.ndarray:
    """The strength of each boundary pixel: where a Laplacian changes sign, or along the ridge of Sobel's response."""
    if signed:
        positive = (response > 0).view(np.uint8)
        crossing = positive > cv2.erode(positive, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return cv2.morphologyEx(response, cv2.MORPH_GRADIENT, SQUARE) * crossing
    return response * skeletonize(response > 0.5 * response.max())


def near(edges: np.ndarray) -> np.ndarray:
    offsets = np.arange(-int(TOLERANCE), int(TOLERANCE) + 1)
    return cv2.dilate(edges, (np.hypot(offsets, offsets[:, None]) <= TOLERANCE).view(np.uint8))


def tallies(strength: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each threshold: found pixels near the mask's edge, found pixels, edge pixels near a find, edge pixels."""
    truth = thin_edges(mask.astype(np.float32), signed=True) > 0
    found = strength > 0
    strongest = np.percentile(strength[found], 99) if found.any() else 1
    levels = THRESHOLDS[:, None] * strongest
    parts = strength[found & (near(truth.view(np.uint8)) > 0)], strength[found], near(strength)[truth]
    return np.array([*((part > levels).sum(axis=1) for part in parts), np.full(len(levels), truth.sum())])


def best_f_score(counts: np.ndarray) -> float:
    right, found, recalled, true = counts
    precision, recall = right / np.maximum(found, 1), recalled / np.maximum(true, 1)
    return float((2 * precision * recall / np.maximum(precision + recall, 1e-9)).max())


def boundary_scores(pictures: Iterable[tuple[np.ndarray, np.ndarray, float]]) -> dict[str, float]:
    """F-scores over (RGB, mask, cell diameter). Each operator gets its best threshold, and its better of two sizes."""
    counts: dict[tuple[str, int], np.ndarray] = {}
    for pixels, mask, diameter in pictures:
        half = [round(side * MASK_PX / diameter) for side in mask.shape[::-1]]
        sizes = {MASK_PX: half, GRID_PX: [2 * side for side in half]}
        drawn = cv2.resize(mask.astype(np.float32), sizes[GRID_PX], interpolation=cv2.INTER_AREA) > 0.5
        for cell_px, size in sizes.items():
            prepared = Prepared(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), cell_px)
            for name, response in _responses(prepared):
                strength = thin_edges(cv2.resize(response, sizes[GRID_PX]), signed="Sobel" not in name)
                counts[name, cell_px] = counts.get((name, cell_px), 0) + tallies(strength, drawn)
    return {name: max(best_f_score(counts[key]) for key in counts if key[0] == name) for name, _ in counts}


def _responses(prepared: Prepared) -> Iterator[tuple[str, np.ndarray]]:
    for operator in get_args(Operator):
        if operator != "U-Net" or prepared.diameter == MASK_PX:
            yield operator, Boundaries(prepared).response(operator)
    if prepared.diameter == MASK_PX:
        yield AS_PUBLISHED, Boundaries(prepared, SHIPPED_AS_PUBLISHED).response("U-Net")


def masked(fields: Iterable[Field]) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Those of the fields that have a mask in `masks/`, beside their `images/`."""
    for field in fields:
        path: Path = field.path.parents[1] / "masks" / f"{field.path.stem}.png"
        if path.exists():
            yield field.pixels(), cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE) > 127, field.diameter


def forms() -> dict[str, Method]:
    return {
        "`otsu-lenet`, as published": OtsuLenet.published(),
        "`otsu-lenet`": OtsuLenet(),
        "`unet-hue`, as published": UnetHue.published(),
        "`unet-hue`": UnetHue(),
        "`unet-hue` with k-means": UnetHue(detector="k-means"),
        "`unet-hue` with the manual range": UnetHue(detector="Manual HSV range"),
        "`default`": method_named("default"),
    }


def tables(data: Path, progress: Progress = unwatched) -> str:
    sources = " / ".join(MALARIA_SOURCES)
    heads = [f"Method, on {sources}", *MEASURES.values(), "CPU ms a field", f"False alarms in 1,000 on {HEALTHY}"]
    parts = [
        (heads, _field_rows(data, part_of(progress, 0, 700))),
        (["Boundaries on bbbc041", "F-score"], _boundary_rows(data)),
        (["Cut-out cells", "Right, undisputed labels", "Right, all labels"], _cutout_rows(data)),
        (["Prefilter learned from", f"Tiles kept, {sources}", "Infected cells lost"], _prefilter_rows(data)),
    ]
    text = []
    for done, (heads, rows) in enumerate(parts, 7):
        text.append(markdown_table(heads, rows))
        progress(100 * done, 1000)
    return "\n\n".join(text)


def _specimen(data: Path, source: str) -> tuple[list[Field], Slide]:
    """A source's test fields, in the order of the folder's pictures."""
    fields = {field.path.name: field for field in labelled_fields(data, source, "test")}
    slide = open_slide(next(iter(fields.values())).path.parent)
    return [fields[name] for name in slide.names], slide


def _field_rows(data: Path, progress: Progress) -> Iterator[list[str]]:
    specimens = {source: _specimen(data, source) for source in (*MALARIA_SOURCES, HEALTHY)}
    diameters = {source: estimate_diameter(slide) for source, (_, slide) in specimens.items()}
    for done, (name, method) in enumerate(forms().items()):
        progress(done, len(forms()))
        figures = {}
        for source, (fields, slide) in specimens.items():
            start = time.process_time()
            cells = analyze(slide.path or slide, method=method, cell_diameter=diameters[source]).cells
            spent = 1000 * (time.process_time() - start) / len(fields)
            found = [(field, cells[cells.image == image]) for image, field in enumerate(fields)]
            figures[source] = measures(outcomes(found)) | {"ms": spent}
        digits = dict.fromkeys(MEASURES, 2) | {"ms": 0}
        triples = (
            " / ".join(f"{figures[source][key]:.{places}f}" for source in MALARIA_SOURCES).replace("nan", "–")
            for key, places in digits.items()
        )
        yield [name, *triples, f"{figures[HEALTHY]['false_alarms_per_1000']:.1f}"]


def _boundary_rows(data: Path) -> Iterator[list[str]]:
    scores = boundary_scores(masked(labelled_fields(data, "bbbc041", "test")))
    for name in sorted(scores, key=scores.__getitem__, reverse=True):
        yield [name, f"{scores[name]:.3f}"]


def _cutout_rows(data: Path) -> Iterator[list[str]]:
    files, undisputed = nih_cutouts(data, "test", disputed=True), set(nih_cutouts(data, "test"))
    cutouts, infected = [file.pixels() for file in files], [file.infected for file in files]
    models = {"LeNet-5, red channel, as published": SHIPPED["red"], "LeNet-5, RGB": "lenet5", "`default`": "default"}
    for name, model in models.items():
        right = is_infected(np.asarray(cutout_classifier(model)(cutouts)[0])) == infected  # type: ignore[arg-type]
        yield [name, f"{right[[file in undisputed for file in files]].mean():.1%}", f"{right.mean():.1%}"]


def _prefilter_rows(data: Path) -> Iterator[list[str]]:
    for name, prefilter in ("whole cells, as published", Prefilter(whole_cells=True)), ("parasites", Prefilter()):
        kept, lost = [], []
        for source in MALARIA_SOURCES:
            fields, slide = _specimen(data, source)
            infected = Cells.joined(_infected_in(field, index) for index, field in enumerate(fields))
            diameter = fields[0].diameter
            colours = prefilter.range_of(prefilter.colours_of(slide, infected, diameter))
            tiles = [prefilter.tiles(picture, picture.box, diameter, colours).suspect for picture in slide.pictures]
            kept.append(f"{np.concatenate(tiles, axis=None).mean():.0%}")
            lost.append(f"{prefilter.lost(slide, infected, diameter).sum()} of {len(infected)}")
        yield [name, " / ".join(kept), " / ".join(lost)]


def _infected_in(field: Field, image: int) -> Cells:
    labels = field.labels[field.labels.label.isin([label.key for label in INFECTED])]
    return Cells.at(labels.x.to_numpy(), labels.y.to_numpy(), field.diameter / 2, image=image)

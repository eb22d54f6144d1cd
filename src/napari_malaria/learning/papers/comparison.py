"""The tables of docs/methods.md: the published forms, ours and the default method on the labelled test data."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_malaria.analysis.diameter import estimate_diameter
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import INFECTED, Cells, is_infected
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import MALARIA_SOURCES, Field, labelled_fields
from napari_malaria.learning.markdown import markdown_table
from napari_malaria.learning.papers.boundary_score import boundary_scores, masked
from napari_malaria.learning.scoring import measures, outcomes
from napari_malaria.methods.classifiers import cutout_classifier
from napari_malaria.methods.method import Method, method_named
from napari_malaria.methods.papers.lenet import SHIPPED
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.prefilter import Prefilter
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.progress import Progress, part_of, unwatched
from napari_malaria.slides import Slide, open_slide

START, END = "<!-- tables: start -->", "<!-- tables: end -->"
HEALTHY = "chula"
MEASURES = {
    "cell_f1": "Cell F1",
    "infected_ap": "Infected AP",
    "infected_recall": "Infected recall",
    "infected_share_over_truth": "Parasitaemia over the labels'",
}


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


def rewrite(page: Path, text: str) -> None:
    """Puts the tables between a page's two marks."""
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise InputError(f"{page}: it lacks the marks {START} and {END}")
    with replacing(page) as scratch:
        scratch.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}", encoding="utf-8")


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
            infected, diameter = Cells.joined(map(_infected_in, fields, range(len(fields)))), fields[0].diameter
            colours = prefilter.range_of(prefilter.colours_of(slide, infected, diameter))
            tiles = [prefilter.tiles(picture, picture.box, diameter, colours).suspect for picture in slide.pictures]
            kept.append(f"{np.concatenate(tiles, axis=None).mean():.0%}")
            lost.append(f"{prefilter.lost(slide, infected, diameter).sum()} of {len(infected)}")
        yield [name, " / ".join(kept), " / ".join(lost)]


def _infected_in(field: Field, image: int) -> Cells:
    labels = field.labels[field.labels.label.isin([label.key for label in INFECTED])]
    return Cells.at(labels.x.to_numpy(), labels.y.to_numpy(), field.diameter / 2, image=image)

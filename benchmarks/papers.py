"""The papers' two pipelines against the recipe, and the time to redraw a view after a changed setting."""

from functools import partial
from pathlib import Path

from benchmarks.analysis import against, command, fields_of, mosaic, saved
from benchmarks.measure import Row, seconds
from benchmarks.recipe import recipe_processor_seconds, recipe_seconds
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.slides import open_slide
from napari_malaria.viewer.docks.papers.method_view import ViewResult, middle_of

METHODS = OtsuLenet(), UnetHue()
DIAMETERS = {"bbbc041": 100, "iml": 64, "nih": 112}
GIGAPIXELS = 0.3


def run(scratch: Path) -> list[Row]:
    rows = []
    for source, diameter in DIAMETERS.items():
        path = saved(mosaic(fields_of(source, diameter), GIGAPIXELS), scratch / f"{source}.dzi")
        recipe, spent = recipe_seconds(path, diameter, 40), recipe_processor_seconds(path, diameter)
        for method in METHODS:
            what = f"`analyze --method {method.name}`, {GIGAPIXELS} gigapixels of {source}"
            ours = command(path, "--method", method.name, repeats=1)
            times = (
                f"{ours.processor_seconds:.1f} s",
                f"recipe: {spent:.0f} s",
                f"{spent / ours.processor_seconds:.1f}×",
            )
            rows += [against(what, ours, recipe), Row("The same in processor time", *times)]

    slide, diameter = open_slide(scratch / "iml.dzi"), DIAMETERS["iml"]
    view = middle_of(slide.pictures[0].box, diameter)
    for method in METHODS:
        redraw = seconds(partial(ViewResult.at, slide, 0, view, diameter, method, ()), 5)
        rows.append(Row(f"`{method.name}` on the largest view that a dock redraws", f"{redraw:.2f} s"))
    return rows

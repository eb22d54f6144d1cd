"""The papers' two pipelines against the recipe, and the time to redraw a view after a changed setting."""

from functools import partial
from pathlib import Path

from benchmarks.analysis import against, command, fields_of, mosaic, saved
from benchmarks.measure import Row, seconds
from benchmarks.recipe import recipe_seconds
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.slides import open_slide
from napari_malaria.viewer.papers.look import Look, middle_of

DIAMETER = 64


def run(scratch: Path) -> list[Row]:
    path = saved(mosaic(fields_of("iml", DIAMETER), 0.5), scratch / "mosaic.dzi")
    slide, recipe, rows = open_slide(path), recipe_seconds(path, DIAMETER), []
    view = middle_of(slide.pictures[0].box, DIAMETER)
    for method in OtsuLenet(), UnetHue():
        what = f"`analyze --method {method.name}`, 0.5 gigapixels"
        rows.append(against(what, command(path, "--method", method.name), recipe))
        redraw = seconds(partial(Look.at, slide, 0, view, DIAMETER, method, ()), 5)
        rows.append(Row(f"`{method.name}` on the largest view that a dock redraws", f"{redraw:.2f} s"))
    return rows

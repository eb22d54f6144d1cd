"""Slides themselves: `view` and its `shortcut`, `convert` and `simulate`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_malaria.cli.terminal import progress_bar, warn
from napari_malaria.errors import InputError

if TYPE_CHECKING:
    from napari_malaria.slides import Slide

app = typer.Typer()


@app.command()
def view(
    path: Annotated[
        str | None,
        typer.Argument(
            help="A slide or its address, a photograph or a folder. If left out, the worklist or the sample."
        ),
    ] = None,
) -> None:
    """Open the window. Where there is no display, analyse instead, and say where the result is."""
    from napari_malaria.cases.worklist.index import has_cases
    from napari_malaria.learning.simulator import sample_path
    from napari_malaria.slides import open_slide

    slide = None if path is None and has_display() and has_cases() else open_slide(path or sample_path())
    if slide and not has_display():
        analyse_unseen(slide)
        return
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise InputError(f'The window needs Qt ({error}). In the project\'s folder: pip install ".[pyqt6]"') from error
    from napari_malaria.viewer.app.start import run_window

    run_window(slide)


@app.command()
def shortcut(remove: Annotated[bool, typer.Option("--remove", help="Take it away again.")] = False) -> None:
    """Add the window to the start menu, and on Windows to the desktop."""
    from napari_malaria.launcher import add_launchers, remove_launchers

    for place in remove_launchers() if remove else add_launchers():
        typer.echo(f"{'Removed' if remove else 'Added'} {place}")


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def analyse_unseen(slide: Slide) -> None:
    from napari_malaria.analysis.export import write_results
    from napari_malaria.analysis.run import analyze
    from napari_malaria.cli.terminal import progress_bar
    from napari_malaria.slides.work_folder import work_folder

    typer.echo(f"There is no display for the window, so {slide.name} is analysed without it.")
    with progress_bar(slide.name) as progress:
        analysis = analyze(slide, keep=True, progress=progress)
    folder = work_folder(slide, create=True) / "results"
    write_results(analysis, folder)
    typer.echo("\n".join([analysis.headline(), *analysis.warnings, f"cells.csv and summary.json are in {folder}"]))


@app.command()
def convert(
    path: Annotated[str, typer.Argument(help="A slide or its address, or an image.")],
    destination: Annotated[
        Path | None, typer.Argument(help="The .dzi file to write. By default, beside the slide.", show_default=False)
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The same as DESTINATION.", show_default=False)] = None,
    lossless: Annotated[bool, typer.Option("--lossless", help="Write PNG tiles: exact, and much larger.")] = False,
    quality: Annotated[int, typer.Option(min=1, max=100, help="The quality of JPEG tiles.")] = 92,
    tile_size: Annotated[int, typer.Option(min=16, max=4096, help="A tile's side in pixels.")] = 254,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a pyramid of the same name.")] = False,
) -> None:
    """Write a slide as a DeepZoom pyramid, which opens and zooms at once."""
    from napari_malaria.slides import open_slide
    from napari_malaria.slides.formats.deepzoom import tiles_folder
    from napari_malaria.slides.writing import write_deepzoom

    slide = open_slide(path)
    source = slide.path or Path(Path(slide.name).name)
    if len(slide.pictures) > 1:
        raise InputError(f"{source}: a folder of fields is not one picture; it opens and is analysed as it is")
    target = destination or out or source.parent
    if target.is_dir():
        target /= f"{source.stem}.dzi"
    elif target.suffix.lower() != ".dzi":
        target = target.with_name(f"{target.name}.dzi")
    target.parent.mkdir(parents=True, exist_ok=True)
    is_pyramid = slide.path and source.suffix.lower() in (".dzi", ".xml")
    if is_pyramid and tiles_folder(target).resolve() == tiles_folder(source).resolve():
        raise InputError(f"{target}: this would replace the slide itself; give another name")
    if not overwrite and (target.exists() or tiles_folder(target).exists()):
        raise InputError(f"{target}: it, or its folder of tiles, exists already; give another name, or --overwrite")

    format = "png" if lossless else "jpeg"
    with progress_bar(f"Converting {slide.name}") as progress:
        gaps = write_deepzoom(
            slide.pictures[0], target, tile_size=tile_size, format=format, quality=quality, progress=progress
        )
    if gaps:
        x, y = gaps[0].box[:2]
        areas = f"{len(gaps)} absent or unreadable tile(s), the first at x={x}, y={y}"
        warn(f"{slide.name} has {areas}. They are glass in the copy.")
    typer.echo(target)


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(help="Where the slide and its truth go.")],
    width: Annotated[int, typer.Option(min=64, max=8192, help="In pixels.")] = 5120,
    height: Annotated[int, typer.Option(min=64, max=8192, help="In pixels.")] = 4096,
    seed: Annotated[int, typer.Option(min=0, help="The same seed draws the same slide.")] = 0,
    thick: Annotated[bool, typer.Option("--thick", help="Draw a thick film instead, as a folder of fields.")] = False,
) -> None:
    """Draw a simulated thin film as a DeepZoom slide, with a table of its true cells."""
    from napari_malaria.learning.simulator import write_sample, write_thick_sample

    typer.echo(write_thick_sample(folder, seed) if thick else write_sample(folder, width, height, seed))

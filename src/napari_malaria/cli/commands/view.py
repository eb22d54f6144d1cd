"""napari-malaria view"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_malaria.errors import InputError

if TYPE_CHECKING:
    from napari_malaria.slides import Slide

app = typer.Typer()


@app.command()
def view(
    path: Annotated[
        Path | None, typer.Argument(help="A slide, a photograph or a folder of fields. The sample, if left out.")
    ] = None,
) -> None:
    """Open the window. Where there is no display, analyse instead, and say where the result is."""
    from napari_malaria.learning.simulator import sample_path
    from napari_malaria.slides import open_slide

    slide = open_slide(path or sample_path())
    if not has_display():
        analyse_unseen(slide)
        return
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise InputError(f'The window needs Qt ({error}). In the project\'s folder: pip install ".[pyqt6]"') from error
    from napari_malaria.viewer.window import run_window

    run_window(slide)


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def analyse_unseen(slide: "Slide") -> None:
    from napari_malaria.analysis.export import write_results
    from napari_malaria.analysis.run import analyze
    from napari_malaria.cli.progress_bar import progress_bar
    from napari_malaria.slides.work import work_folder

    typer.echo(f"There is no display for the window, so {slide.name} is analysed without it.")
    with progress_bar(slide.name) as progress:
        analysis = analyze(slide, keep=True, progress=progress)
    folder = work_folder(slide, create=True) / "results"
    write_results(analysis, folder)
    typer.echo("\n".join([analysis.headline(), *analysis.warnings, f"cells.csv and summary.json are in {folder}"]))

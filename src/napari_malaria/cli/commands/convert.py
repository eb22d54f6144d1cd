"""`napari-malaria convert`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_malaria.cli.messages import warn
from napari_malaria.cli.progress_bar import progress_bar
from napari_malaria.errors import InputError

app = typer.Typer()


@app.command()
def convert(
    path: Annotated[Path, typer.Argument(help="A slide or an image.")],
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
    from napari_malaria.slides.descriptor import tiles_folder
    from napari_malaria.slides.writing import write_deepzoom

    slide = open_slide(path)
    source = slide.path or path
    if len(slide.pictures) > 1:
        raise InputError(f"{path}: a folder of fields is not one picture; it opens and is analysed as it is")
    target = destination or out or source.parent
    if target.is_dir():
        target /= f"{source.stem}.dzi"
    elif target.suffix.lower() != ".dzi":
        target = target.with_name(f"{target.name}.dzi")
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix.lower() in (".dzi", ".xml") and tiles_folder(target).resolve() == tiles_folder(source).resolve():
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

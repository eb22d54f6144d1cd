"""Writing a picture as a DeepZoom pyramid."""

from pathlib import Path

import simplejpeg

from napari_malaria.geometry import Box
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides.deepzoom import all_levels
from napari_malaria.slides.picture import Picture
from napari_malaria.slides.pixels import halved


def write_deepzoom(
    picture: Picture,
    path: Path,
    *,
    tile_size: int = 254,
    overlap: int = 1,
    format: str = "jpeg",
    quality: int = 90,
    progress: Progress = unwatched,
) -> None:
    import imagecodecs, numpy as np

    levels = all_levels(picture.box.width, picture.box.height)
    pixels = picture.read(0, picture.box).pixels
    for index, level in enumerate(levels):
        folder = path.with_name(path.stem + "_files") / str(len(levels) - 1 - index)
        folder.mkdir(parents=True, exist_ok=True)
        for y in range(0, level.height, tile_size):
            for x in range(0, level.width, tile_size):
                tile = np.ascontiguousarray(
                    pixels[Box(x, y, x + tile_size, y + tile_size).grown(overlap).clipped(level.box).slices]
                )
                data = (
                    imagecodecs.png_encode(tile, level=1)
                    if format == "png"
                    else simplejpeg.encode_jpeg(tile, quality, colorsubsampling="420")
                )
                (folder / f"{x // tile_size}_{y // tile_size}.{format}").write_bytes(data)
        pixels = halved(pixels)
    path.write_text(
        f'<Image xmlns="http://schemas.microsoft.com/deepzoom/2008" Format="{format}" Overlap="{overlap}" TileSize="{tile_size}"><Size Width="{picture.box.width}" Height="{picture.box.height}"/></Image>'
    )

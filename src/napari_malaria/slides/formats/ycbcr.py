"""TIFF's YCbCr outside JPEG, which tifffile leaves as it is stored."""

from typing import Any, NamedTuple

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF

JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
USUAL_LUMA = (299, 1000, 587, 1000, 114, 1000)
FULL_RANGE = (0, 1, 255, 1, 128, 1, 255, 1, 128, 1, 255, 1)


class YCbCr(NamedTuple):
    luma: np.ndarray  # the shares of red, green and blue in Y
    levels: np.ndarray  # for each of Y, Cb and Cr, the value of none and of all
    subsampling: tuple[int, int]  # how many pixels across and down share one colour

    @classmethod
    def of(cls, page: Any) -> "YCbCr | None":
        """None unless the page's samples need this. Ask while the file is open."""
        is_libjpegs = page.compression in JPEGS and page.planarconfig == PLANARCONFIG.CONTIG
        if page.photometric != PHOTOMETRIC.YCBCR or is_libjpegs:
            return None
        luma = np.divide(*np.reshape(page.tags.valueof("YCbCrCoefficients", USUAL_LUMA), (3, 2)).T)
        levels = np.divide(*np.reshape(page.tags.valueof("ReferenceBlackWhite", FULL_RANGE), (6, 2)).T)
        is_separate = page.planarconfig == PLANARCONFIG.SEPARATE
        return cls(luma, levels.reshape(3, 2), page.subsampling or ((1, 1) if is_separate else (2, 2)))

    def can_read(self, page: Any) -> bool:
        is_plain = page.planarconfig == PLANARCONFIG.CONTIG and page.predictor == 1
        return (page.samplesperpixel, page.bitspersample) == (3, 8) and (self.subsampling == (1, 1) or is_plain)

    def spread(self, data: bytes, page: Any) -> np.ndarray:
        """Three samples for each pixel of a subsampled tile or strip, which stores each block's Ys, Cb and Cr."""
        across, down = self.subsampling
        width, height = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
        columns, block = -(-width // across), across * down + 2
        if page.compression != COMPRESSION.NONE:
            data = TIFF.DECOMPRESSORS[page.compression](data, out=-(-height // down) * columns * block)
        values = np.frombuffer(data, np.uint8)
        blocks = values[: len(values) - len(values) % (columns * block)].reshape(-1, columns, block)
        luma = blocks[..., :-2].reshape(-1, columns, down, across).swapaxes(1, 2).reshape(-1, columns * across)
        return np.dstack([luma, blocks[..., -2:].repeat(down, axis=0).repeat(across, axis=1)])

    def as_rgb(self, samples: np.ndarray) -> np.ndarray:
        (none, full), (red, green, blue) = self.levels.T, self.luma.tolist()
        scaled = (samples - none.astype(np.float32)) * (np.array([255, 127, 127]) / (full - none)).astype(np.float32)
        y, cb, cr = np.moveaxis(scaled, 2, 0)
        r, b = y + cr * (2 - 2 * red), y + cb * (2 - 2 * blue)
        return (np.dstack([r, (y - red * r - blue * b) / green, b]) + 0.5).clip(0, 255).astype(np.uint8)

"""Short digests that tell pictures apart, and tell when they have changed."""

import hashlib
import os
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

SAMPLES = 16
SAMPLE_BYTES = 8192
LIKENESS_SIDE = 16
MOST_DIFFERENCE = 1.0  # in grey levels, on average


def digest(parts: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(part)
    return total.hexdigest()[:16]


def sample_offsets(size: int) -> list[int]:
    return [max(size - SAMPLE_BYTES, 0) * sample // (SAMPLES - 1) for sample in range(SAMPLES)]


def file_fingerprint(path: Path) -> str:
    """From the size and from samples spread over the whole file. Stored with users' work: never change it."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        parts = [str(size).encode()]
        for offset in sample_offsets(size):
            file.seek(offset)
            parts.append(file.read(SAMPLE_BYTES))
    return digest(parts)


def file_stamp(paths: Iterable[Path]) -> str:
    states = ((path.name, path.stat()) for path in paths)
    return digest(ascii((name, state.st_size, state.st_mtime_ns)).encode() for name, state in states)


def likeness_of(pixels: np.ndarray) -> bytes:
    """A photograph's size and look, which outlast saving it again. Stored with users' work: never change it."""
    import cv2

    height, width = pixels.shape[:2]
    step = max(min(height, width) // (8 * LIKENESS_SIDE), 1)
    green = np.ascontiguousarray(pixels[::step, ::step, 1])
    small = cv2.resize(green, (LIKENESS_SIDE, LIKENESS_SIDE), interpolation=cv2.INTER_AREA)
    return struct.pack("<II", width, height) + small.tobytes()


def are_alike(one: bytes, other: bytes) -> bool:
    """Two pictures with no pattern can't be told apart, and are not taken for the same."""
    if len(one) != len(other) or one[:8] != other[:8] or len(one) <= 8:
        return False
    first, second = (np.frombuffer(likeness[8:], np.uint8).astype(float) for likeness in (one, other))
    return bool(np.abs(first - second).mean() <= min(MOST_DIFFERENCE, first.std() / 10) and first.std() > 1)

"""Short digests that tell pictures apart, and tell when they have changed."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

SAMPLES = 16
SAMPLE_BYTES = 8192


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

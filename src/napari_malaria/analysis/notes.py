"""The warnings that go with a count."""

from collections import defaultdict
from collections.abc import Sequence

from napari_malaria.geometry import LeftOut

_NAMED = 3


def left_out_notes(areas: Sequence[LeftOut], images: Sequence[str]) -> list[str]:
    by_reason = defaultdict(list)
    for area in areas:
        by_reason[area.reason].append(area)
    notes = []
    for reason, some in by_reason.items():
        kind = "tile" if reason in ("absent", "unreadable") else "area"
        subject = f"1 {kind} is" if len(some) == 1 else f"{len(some):,} {kind}s are"
        places = [_place(area, images) for area in some[:_NAMED]] + ["and others"] * (len(some) > _NAMED)
        notes.append(f"{subject} {reason} and left out of the count: {'; '.join(places)}.")
    return notes


def _place(area: LeftOut, images: Sequence[str]) -> str:
    x0, y0, x1, y1 = area.box
    return f"x {x0} to {x1}, y {y0} to {y1}" + (f" in {images[area.image]}" if len(images) > 1 else "")

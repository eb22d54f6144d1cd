"""How far the review has come, in two short lines."""

import numpy as np

from napari_malaria.cells import Label, is_infected
from napari_malaria.review.merged import Merged


def progress_line(merged: Merged) -> str:
    found, cells, reviewed = merged.found, merged.cells, merged.reviewed
    marked = np.flatnonzero(reviewed)
    if not len(found):
        infected = np.count_nonzero(is_infected(cells.label[marked]))
        state = "The machine found no cells" if merged.analysis else "Not analysed"
        return f"{state}\nYour marks: {len(marked):,}, of which {infected:,} with a parasite"
    suspects = is_infected(found.label) & cells.counted[: len(found)]
    checked = marked[marked < len(found)]
    checked = checked[suspects[checked]]
    total, upheld = np.count_nonzero(suspects), np.count_nonzero(is_infected(cells.label[checked]))
    unsure = np.count_nonzero(cells.label[checked] == Label.UNSURE)
    missed = np.count_nonzero(is_infected(cells.label[marked]) & cells.counted[marked]) - upheld
    so_far = " so far" if merged.analysis and not merged.analysis.finished else ""
    first = f"{len(checked):,} of {total:,} suspects reviewed" if total else "The machine has no suspects"
    outcomes = [f"{upheld:,} confirmed", f"{len(checked) - upheld - unsure:,} rejected"]
    outcomes += [f"{count:,} {name}" for count, name in ((unsure, "unsure"), (missed, "added")) if count]
    return f"{first}{so_far}\n{', '.join(outcomes)}"

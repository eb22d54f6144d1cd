"""When review can stop: what the unreviewed suspects could still change."""

from typing import NamedTuple

from napari_malaria.cases.counts import BATCH, NEAR_MISS, Count
from napari_malaria.cases.severity import Guideline
from napari_malaria.number_text import counted, percent

SETTLED = 0.1  # of the figure: well inside the 25% by which expert microscopists' counts differ
WORTH_SAMPLING = 3 * BATCH // 2


class Advice(NamedTuple):
    can_stop: bool
    text: str
    offer_sample: bool = False


def advice(count: Count, guideline: Guideline) -> Advice:
    if count.figure is None:
        return Advice(False, "Analyse a thin film first, or tally a thick one.")
    if not count.unreviewed:
        return Advice(True, "Review can stop: no suspect is left." + _reminders(count))
    if count.sample_left:
        return Advice(False, f"Go on: {counted(count.sample_left, 'cell')} of the random sample still to review.")

    suspects = counted(count.unreviewed, "unreviewed suspect")
    span = count.span
    fewest, estimate, most = (100 * cells / count.red_cells for cells in span)
    outcome = f"{suspects} could put the figure anywhere from {percent(fewest)} to {percent(most)}"
    if not estimate:
        reason = f"no infected cell is confirmed, and {suspects} could make it {percent(most)}."
    elif guideline.is_severe(fewest) != guideline.is_severe(most):
        reason = f"{outcome}, on either side of the severity threshold."
    elif max(span.most - span.estimate, span.estimate - span.fewest) > SETTLED * span.estimate:
        reason = f"{outcome}."
    else:
        change = "would move the figure by a tenth at most, and not across the severity threshold."
        return Advice(True, f"Review can stop: {suspects} {change}{_reminders(count)}")
    offer_sample = count.unreviewed > WORTH_SAMPLING
    return Advice(False, f"Go on: {reason}" + " A random sample can settle that sooner." * offer_sample, offer_sample)


def _reminders(count: Count) -> str:
    unsure = f" The interval allows for {counted(count.unsure, 'cell')} marked unsure."
    near = (
        f" Worth a look: {counted(count.near_misses, 'cell')} that the machine passed, with a score over {NEAR_MISS}."
    )
    return unsure * bool(count.unsure) + near * bool(count.near_misses)

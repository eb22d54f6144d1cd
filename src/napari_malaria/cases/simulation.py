"""How often the reader's interval holds the truth, over simulated patients."""

from typing import NamedTuple

import numpy as np

from napari_malaria.cases.counts import Calls, count_calls, draw_sample
from napari_malaria.cases.severity import GUIDELINES
from napari_malaria.cases.stopping import advice
from napari_malaria.cells import Label

PAGE = 50  # suspects reviewed between two looks at the guide, where no sample is offered


class Scenario(NamedTuple):
    cells: int
    percent: float  # the patient's true parasitaemia
    false_alarms: float  # of the uninfected cells
    reviewed_first: int = 0  # the most convincing suspects, which are no random sample


class Trial(NamedTuple):
    covered: float  # the share of intervals that held the truth
    reviewed: float  # the mean number of cells that the reader looked at
    suspects: float


def simulate(scenario: Scenario, patients: int, seed: int = 0) -> Trial:
    """A faultless reader takes every sample that is offered, and stops as soon as the guide allows."""
    rng, guideline = np.random.default_rng(seed), GUIDELINES["strictest"]
    x, counted = np.arange(scenario.cells, dtype=np.float32), np.ones(scenario.cells, bool)
    no_scores = np.zeros_like(x)
    results = []
    for _ in range(patients):
        infected = rng.binomial(scenario.cells, scenario.percent / 100)
        suspects = infected + rng.binomial(scenario.cells - infected, scenario.false_alarms)
        # True parasites come first in the gallery: the order that misleads most.
        truth, machine = (np.where(x < n, Label.RING, Label.RED_CELL).astype(np.uint8) for n in (infected, suspects))
        calls, sample = Calls(x, machine, np.zeros_like(truth), counted, no_scores), None
        rows = np.arange(min(scenario.reviewed_first, suspects))
        while True:
            calls.decided[rows] = truth[rows]
            count = count_calls(calls, sample)
            if (guide := advice(count, guideline)).can_stop:
                break
            if guide.offer_sample and (sample := draw_sample(calls, sample, int(rng.integers(2**32)))):
                rows = np.array(sample.drawn)
            else:
                rows = np.flatnonzero(calls.decided[:suspects] == 0)[:PAGE]
        held = count.figure is not None and count.figure.low <= scenario.percent <= count.figure.high
        results.append((held, np.count_nonzero(calls.decided), suspects))
    return Trial(*np.array(results).mean(axis=0).tolist())

"""Chooses the seven constants by which the repaired hue detector weighs its six measures."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from napari_malaria.cells import is_red
from napari_malaria.learning.fields import Field
from napari_malaria.learning.papers.examples import placed, truth_of
from napari_malaria.methods.papers.hue_evidence import Evidence
from napari_malaria.methods.papers.unet_hue import UnetHue


def hue_constants(fields: Sequence[Field], method: UnetHue) -> dict[str, float]:
    """A logistic regression, in which a source with few infected cells weighs more by the root of their number.

    Its own midpoint calls too few cells, so the bias is then moved until as many are called as are infected.
    """
    rows, truths, sources = [], [], []
    for field in fields:
        block, _, scale, _ = placed(field, method.cell_px)
        steps = method.steps(block)
        if steps.detection.evidence:
            infected, known = truth_of(field, steps.cells.transformed(1 / scale))
            known &= is_red(steps.cells.label)
            rows.append(np.column_stack([*steps.detection.evidence, np.ones(len(known))])[known])
            truths.append(infected[known])
            sources += [field.source] * known.sum()
    measures, truth = np.concatenate(rows), np.concatenate(truths)
    source = np.unique(sources, return_inverse=True)[1]
    weight = 10 / np.sqrt(np.bincount(source, truth).clip(min=50))[source]

    def loss_and_slope(constants: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = measures @ constants
        loss = weight @ (np.logaddexp(0, log_odds) - truth * log_odds) + 0.05 * constants @ constants
        return loss, measures.T @ (weight * (expit(log_odds) - truth)) + 0.1 * constants

    constants = minimize(loss_and_slope, np.zeros(measures.shape[1]), jac=True, method="L-BFGS-B").x
    healthy_share = 1 - np.average(truth, weights=weight)
    constants[-1] -= np.quantile(measures @ constants, healthy_share, weights=weight, method="inverted_cdf")
    return {name: round(float(value), 2) for name, value in zip((*Evidence._fields, "bias"), constants, strict=True)}
